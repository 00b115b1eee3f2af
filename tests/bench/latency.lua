-- What it costs to start, to make one call, to sit idle, and to lose a worker.
local p3l = require "p3l"
local harness = require "harness"

local seq, farm = p3l.seq, p3l.farm

p3l.load(harness.folder .. "/kernels.so")

local function median_of(count, action)
    local times = {}
    for i = 1, count do
        local start = p3l.clock()
        action(i)
        times[i] = p3l.clock() - start
    end
    return harness.median(times)
end

local function children()
    local pids = {}
    for pid in harness.output_of(("pgrep -P %d '^p3l'"):format(p3l.pid())):gmatch("%d+") do
        pids[#pids + 1] = pid
    end
    return pids
end

-- Nanoseconds on a CPU so far, of all threads of these processes.
local function cpu_of(pids)
    local total = 0
    for _, pid in ipairs(pids) do
        local lines = harness.output_of(("cat /proc/%s/task/*/schedstat"):format(pid))
        for nanoseconds in lines:gmatch("(%d+) %d+ %d+") do
            total = total + tonumber(nanoseconds)
        end
    end
    return total
end

local cases = {}

function cases.start()
    local function whole(line)
        return median_of(41, function() harness.output_of("exec " .. line) end)
    end
    local line = harness.shell { harness.command, "run", "-e", 'assert(farm("square")(7) == 49)' }
    harness.limit("whole process for one item", whole(line), 0.015,
        "`true`, started the same way: " .. harness.duration(whole("/bin/true")))
end

function cases.idle()
    local endless = farm("tiny", 10):stream(p3l.range(1, math.huge))
    assert(endless:recv() == 4)
    p3l.sleep(3) -- it fills its window and stalls
    local pids = children()
    pids[#pids + 1] = p3l.pid()
    local before = cpu_of(pids)
    p3l.sleep(3)
    local percent = (cpu_of(pids) - before) / 3e9 * 100
    endless:close()
    harness.row("CPU of an idle farm of 10", ("%.2f%%"):format(percent), "", "", "1%", percent <= 1)
end

function cases.calls()
    local count = harness.scaled(2000)
    local openmp = harness.peer("openmp", "overhead", count)() / count
    local numbers, grid = p3l.array("i64", 16), p3l.array("f64", 16)
    local calls = {
        { "farm", farm("tiny", 2), 1, 150e-6 },
        { "pipe", seq("tiny") .. seq("tiny"), 1 },
        { "mapvector", p3l.mapvector("tiny", 2), numbers },
        { "reducevector", p3l.reducevector("add_i64", 2), numbers },
        { "stencil", p3l.stencil("smooth", { shape = { 4, 4 }, workers = 2 }), grid },
        { "loop", p3l.loop("is_even", seq("tiny")), 1 },
        { "fddc", p3l.fddc { atomic = "mergesort_atomic", solve = "mergesort_solve",
                             split = "mergesort_split", join = "mergesort_join", workers = 2 },
          numbers },
        { "maptask", seq("queens"), 4 },
    }
    for _, call in ipairs(calls) do
        local skeleton, item = call[2], call[3]
        harness.limit(("one call of `%s`"):format(call[1]),
            median_of(count, function() assert(skeleton(item)) end), call[4] or 300e-6,
            "OpenMP parallel loop: " .. harness.duration(openmp))
    end
end

function cases.frames()
    for _, vm in ipairs { "lua5.4", "luajit" } do
        local words = harness.concat(harness.module_of(vm), { "examples/embed/frame_loop.lua" })
        local times = harness.race {
            longest = function()
                local text = harness.output_of(harness.shell(words))
                assert(text:find("^664579 primes"), text)
                return tonumber(text:match("at most (%S+) ms")) / 1000, true
            end,
        }
        harness.limit("longest hold-up of a frame loop in " .. vm, times.longest, 0.001)
    end
end

-- The killer is a child of ours, and picks by id among our children that run the kernel.
local KILLER = [[
while kill -0 %d 2>/dev/null && [ ! -e %s ]; do
    sleep 0.25
    kill -KILL $(pgrep -P %d -x p3l:spin | shuf -n 1) 2>/dev/null && echo killed
done]]

function cases.recovery()
    local program = p3l.startstop(p3l.range(1, harness.scaled(4e6)), seq("check_i64"),
        farm(seq("spin", { steps = 900 }), 2))
    local clean = harness.timed(function() return p3l.pardo(program) end)
    local kills = {}
    local function under_fire()
        local stop = os.tmpname()
        os.remove(stop)
        local killer = assert(io.popen(KILLER:format(p3l.pid(), harness.quote(stop), p3l.pid())))
        local seconds, checksum = clean()
        assert(io.open(stop, "w")):close()
        kills[#kills + 1] = select(2, killer:read("*a"):gsub("killed", ""))
        killer:close()
        os.remove(stop)
        return seconds, checksum
    end
    local times = harness.race { clean = clean, killed = under_fire }
    local ratio = times.killed / times.clean
    harness.row(("a worker killed every 250 ms (%d in all)"):format(harness.median(kills)),
        harness.duration(times.killed), "clean: " .. harness.duration(times.clean),
        ("%.2fx the time"):format(ratio), "1.1x", ratio <= 1.1)
end

harness.run("Latency and recovery", cases, { "start", "idle", "calls", "frames", "recovery" })
