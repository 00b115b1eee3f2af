-- Times contenders in turn, checks that they agree, and prints rows of a Markdown table.
local p3l = require "p3l"

local harness = {}

local ROUNDS = tonumber(os.getenv("ROUNDS")) or 3
local ONLY = os.getenv("ONLY") or ""

harness.folder = assert(os.getenv("P3L_BENCH"), "run this with `make bench`")
harness.scale = tonumber(os.getenv("SCALE")) or 1

local TREES = { ["lua5.4"] = os.getenv("P3L_BENCH_LUA"), luajit = os.getenv("P3L_BENCH_LUAJIT") }
harness.command = TREES["lua5.4"] .. "/bin/p3l"

-- A count of items, or with `axes` the side of a grid, shrunk by SCALE.
function harness.scaled(size, axes)
    return math.ceil(size * harness.scale ^ (1 / (axes or 1)))
end

function harness.is_wanted(name)
    return name:find(ONLY) ~= nil
end

function harness.concat(...)
    local all = {}
    for _, list in ipairs { ... } do
        for _, word in ipairs(list) do
            all[#all + 1] = word
        end
    end
    return all
end

-- The words that run a script on this VM: with the command, and with the stock interpreter.

function harness.command_of(vm)
    return { TREES[vm] .. "/bin/p3l", "run", "--workers", 2 }
end

function harness.module_of(vm)
    local version = vm == "luajit" and "5.1" or "5.4"
    local folder = ("%s/share/lua/%s"):format(TREES[vm], version)
    return {
        "env",
        ("LUA_PATH=%s/?.lua;%s/?/init.lua;tests/bench/?.lua"):format(folder, folder),
        ("LUA_CPATH=%s/lib/lua/%s/?.so"):format(TREES[vm], version),
        vm,
    }
end

local scratch_files = {}

-- The path of a file in the build folder, which `write` fills the first time.
function harness.scratch_file(name, write)
    local path = harness.folder .. "/scratch-" .. name
    if write and not scratch_files[path] then
        local file = assert(io.open(path, "wb"))
        write(file)
        assert(file:close())
    end
    scratch_files[path] = true
    return path
end

function harness.remove_scratch_files()
    for path in pairs(scratch_files) do
        os.remove(path)
    end
    scratch_files = {}
end

function harness.quote(word)
    if type(word) == "number" then
        word = ("%.17g"):format(word)
    end
    return "'" .. word:gsub("'", [['\'']]) .. "'"
end

function harness.shell(words)
    local quoted = {}
    for i, word in ipairs(words) do
        quoted[i] = harness.quote(word)
    end
    return table.concat(quoted, " ")
end

function harness.output_of(line)
    local pipe = assert(io.popen(line))
    local text = pipe:read("*a")
    assert(pipe:close(), "failed: " .. line)
    return text
end

function harness.median(values)
    table.sort(values)
    return values[math.ceil(#values / 2)]
end

-- The peak bytes and the CPU seconds of all the processes of a command.
function harness.usage(words)
    local text = harness.output_of("python3 tests/bench/usage.py " .. harness.shell(words))
    local bytes, cpu = text:match("(%S+) (%S+)%s*$")
    return tonumber(bytes), tonumber(cpu)
end

-- A contender is a function that returns its seconds and its checksum.

-- A program that times itself and prints both.
function harness.reporting(words)
    return function()
        local text = harness.output_of(harness.shell(words))
        local seconds, checksum = text:match("(%S+) (%S+)%s*$")
        return assert(tonumber(seconds), text), tonumber(checksum)
    end
end

function harness.peer(program, ...)
    return harness.reporting { harness.folder .. "/" .. program, ... }
end

-- A function that returns the checksum. Its first call, which warms the pool, is not timed.
function harness.timed(action)
    local warm = false
    return function()
        if not warm then
            warm = true
            action()
        end
        collectgarbage()
        local start = p3l.clock()
        local checksum = action()
        return p3l.clock() - start, checksum
    end
end

-- As `timed`, straight after three more calls: memory that lies unused for 2 s is given back.
function harness.repeated(action)
    local timed = harness.timed(action)
    return function()
        for _ = 1, 3 do
            action()
        end
        return timed()
    end
end

-- The median seconds of each contender, by name. Those in one group must give one checksum; the
-- group is what follows a "#" in the name.
function harness.race(contenders)
    local names, times, checksums = {}, {}, {}
    for name in pairs(contenders) do
        names[#names + 1], times[name] = name, {}
    end
    table.sort(names)
    for round = 1, ROUNDS do
        for _, name in ipairs(names) do
            local seconds, checksum = contenders[name]()
            local group = name:match("#(.*)") or ""
            checksums[group] = checksums[group] or assert(checksum, name .. " gave no checksum")
            assert(checksum == checksums[group],
                ("%s gave %s, not %s"):format(name, checksum, checksums[group]))
            times[name][round] = seconds
        end
    end
    local medians = {}
    for _, name in ipairs(names) do
        medians[name:gsub("#.*", "")] = harness.median(times[name])
    end
    return medians
end

-- The least of the times whose names start with `prefix`: a peer's best chunk size or cut-off.
function harness.best(times, prefix)
    local best = math.huge
    for name, seconds in pairs(times) do
        if name:sub(1, #prefix) == prefix then
            best = math.min(best, seconds)
        end
    end
    return best
end

function harness.duration(seconds)
    if seconds >= 1 then
        return ("%.2f s"):format(seconds)
    elseif seconds >= 1e-3 then
        return ("%.3g ms"):format(seconds * 1e3)
    elseif seconds >= 1e-6 then
        return ("%.3g µs"):format(seconds * 1e6)
    end
    return ("%.3g ns"):format(seconds * 1e9)
end

function harness.count(count)
    if count >= 1e6 then
        return (count < 1e7 and "%.1fM" or "%.0fM"):format(count / 1e6)
    end
    return count >= 1e4 and ("%.0fk"):format(count / 1e3) or ("%.0f"):format(count)
end

function harness.bytes(bytes)
    return ("%.0f MiB"):format(bytes / 2 ^ 20)
end

function harness.times(ratio)
    local decimals = ratio < 10 and math.max(2, 1 - math.floor(math.log(ratio, 10))) or 0
    return ("%." .. decimals .. "fx"):format(ratio)
end

function harness.rate(items, seconds)
    return harness.count(items / seconds) .. "/s"
end

-- Runs those of the cases whose names match the pattern ONLY, under one heading.
function harness.run(title, cases, order)
    local heading = "\n### " .. title
        .. "\n\n| work | p3l | beside | result | target |\n|---|---|---|---|---|"
    for _, name in ipairs(order) do
        if harness.is_wanted(name) then
            io.write(heading or "", heading and "\n" or "")
            heading = nil
            cases[name]()
            harness.remove_scratch_files()
        end
    end
end

function harness.row(work, ours, beside, result, target, met)
    print(("| %s | %s | %s | %s | %s%s |"):format(work, ours, beside, result, target,
        met and "" or " (missed)"))
    io.stdout:flush()
end

-- A row for how many times faster p3l is. `target` may be nil, and `show` formats seconds.
function harness.ratio(work, ours, peer, theirs, target, show)
    show = show or harness.duration
    local ratio = theirs / ours
    harness.row(work, show(ours), peer .. ": " .. show(theirs), harness.times(ratio),
        target and target .. "x" or "", ratio >= (target or 0))
end

-- A row for a time that must stay under a limit.
function harness.limit(work, seconds, limit, beside)
    harness.row(work, harness.duration(seconds), beside or "", "", harness.duration(limit),
        seconds <= limit)
end

return harness
