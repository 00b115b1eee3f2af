-- Times contenders in turn, checks that they agree, and prints rows of a Markdown table.
local p3l = require "p3l"

local harness = {}

local ROUNDS = tonumber(os.getenv("ROUNDS")) or 5
local ONLY = os.getenv("ONLY") or ""

harness.folder = assert(os.getenv("P3L_BENCH"), "run this with `make bench`")
harness.command = assert(os.getenv("P3L_PREFIX")) .. "/bin/p3l"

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
    end
    return ("%.3g µs"):format(seconds * 1e6)
end

function harness.rate(items, seconds)
    local each = items / seconds
    return each >= 1e6 and ("%.0fM/s"):format(each / 1e6) or ("%.0fk/s"):format(each / 1e3)
end

-- Runs those of the cases whose names match the pattern ONLY, under one heading.
function harness.run(title, cases, order)
    local heading = "\n### " .. title .. "\n\n| work | p3l | beside | result | target |\n|---|---|---|---|---|"
    for _, name in ipairs(order) do
        if name:find(ONLY) then
            io.write(heading or "", heading and "\n" or "")
            heading = nil
            cases[name]()
        end
    end
end

function harness.row(work, ours, beside, result, target, met)
    print(("| %s | %s | %s | %s | %s%s |"):format(work, ours, beside, result, target,
        met and "" or " (missed)"))
    io.stdout:flush()
end

-- A row for how many times faster p3l is. `show` formats seconds.
function harness.ratio(work, ours, peer, theirs, target, show)
    show = show or harness.duration
    local ratio = theirs / ours
    harness.row(work, show(ours), peer .. ": " .. show(theirs),
        (ratio < 10 and "%.2fx" or "%.0fx"):format(ratio), target .. "x", ratio >= target)
end

-- A row for a time that must stay under a limit.
function harness.limit(work, seconds, limit, beside)
    harness.row(work, harness.duration(seconds), beside or "", "", harness.duration(limit),
        seconds <= limit)
end

return harness
