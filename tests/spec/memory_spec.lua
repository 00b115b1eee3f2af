-- Memory stays flat: ten times the items need no more of it.
local lfs = require "lfs"
local support = require "support"

local MIB = 2 ^ 20

-- Pages of shared memory count whether or not some process has them mapped.
local function shared_bytes(pid)
    local total, seen = 0, {}
    for _, fd in ipairs(support.list("/proc/" .. pid .. "/fd")) do
        local path = ("/proc/%d/fd/%s"):format(pid, fd)
        local file = (lfs.symlinkattributes(path, "target") or ""):find "^/memfd:"
            and lfs.attributes(path)
        if file and not seen[file.ino] then
            total, seen[file.ino] = total + file.blocks * 512, true
        end
    end
    return total
end

-- The most that the program's shared memory and its largest process came to, with N set to `count`.
local function peak_bytes(program, count)
    local code = ("local N = %d\n%s\nprint 'done'; io.flush(); io.read()"):format(count, program)
    local job = support.start_p3l(
        { "run", "--workers", "2", "--plugin", support.plugin "forms", "-e", code },
        {
            stdin = true,
            env = { ASAN_OPTIONS = (os.getenv "ASAN_OPTIONS" or "") .. ":quarantine_size_mb=0" },
        }
    )
    local shared, resident = 0, 0
    job:wait_until(function()
        shared = math.max(shared, shared_bytes(job.pid))
        return job:stdout():find "done"
    end, "the end of the run")
    for _, pid in ipairs(job:processes()) do
        local kilobytes = (support.proc(pid, "status") or ""):match "VmHWM:%s*(%d+)" or 0
        resident = math.max(resident, kilobytes * 1024)
    end
    job:close_input()
    support.output(job:wait())
    return math.max(shared, resident)
end

-- `count` items are to come to well over the slack, so that keeping them would show, and to be
-- enough for batches and queues to reach their full size.
local function stays_flat(count, program)
    local small, large = peak_bytes(program, count), peak_bytes(program, 10 * count)
    assert.is_true(
        large < 1.5 * small + 64 * MIB,
        ("%.0f MiB, then %.0f MiB for ten times as many"):format(small / MIB, large / MIB)
    )
end

-- Waits until the run has drawn all that it will.
local STALL = [[
    local function stall(log)
        local meet, before = require "fixtures.meet", nil
        repeat
            before = #meet.notes(log)
            p3l.sleep(0.1)
        until before > 0 and #meet.notes(log) == before
        return before
    end
    local function megabyte(x)
        require("fixtures.meet").note("log", x)
        return 131072
    end
]]

describe("memory stays flat", function()
    it("when the consumer of an endless source stalls", function()
        stays_flat(250, STALL .. [[
            local reader = farm(pipe(megabyte, "t_count_to")):stream(p3l.range(1, math.huge))
            assert(stall "log" < 1000)
            for _ = 1, N do assert(#reader:recv() == 131072) end
            reader:close()
        ]])
    end)

    it("when the first item is stuck", function()
        stays_flat(250, STALL .. [[
            local s = farm(pipe(function(x)
                assert(x > 1 or stall "log" < 1000)
                return megabyte(x)
            end, "t_count_to"))
            local count = 0
            for _ in s:stream(p3l.range(1, N)) do count = count + 1 end
            assert(count == N)
        ]])
    end)

    it("when flatmaps expand a thousandfold, twice over", function()
        stays_flat(24, [[
            local thousand = flatmap(pipe(function() return 1000 end, "t_count_to"))
            local s = farm(thousand) .. farm(flatmap "t_count_to")
                .. farm "t_inverse" .. reduce "t_add"
            assert(s:run(p3l.range(1, N))[1] > 6000 * N)
        ]])
    end)

    it("for small items from a Lua source to a Lua sink", function()
        stays_flat(25000, [[
            local drawn, count = 0, 0
            pardo(startstop(function()
                drawn = drawn + 1
                return drawn <= N and ("x"):rep(1000) or nil
            end, function() count = count + 1 end, farm "t_same_bytes"))
            assert(count == N)
        ]])
    end)

    it("in a Lua kernel that calls maptask again and again", function()
        stays_flat(24, [[
            local function megabyte() return p3l.array("u8", 2 ^ 20) end
            assert(seq(function(rounds)
                for _ = 1, rounds do
                    assert(#p3l.maptask(megabyte, { 1, 2 }) == 2)
                    collectgarbage()
                end
                return true
            end)(N))
        ]])
    end)

    it("when the elements of a vector each allocate scratch", function()
        stays_flat(25, ("p3l.load %q\n"):format(support.plugin "recursion") .. [[
            assert(mapvector("t_scratch", 1)(p3l.range(1, N))[N] == N)
        ]])
    end)

    it("over many runs on large and shared arrays", function()
        stays_flat(24, [[
            local s = mapvector "t_same_f64" .. reducevector "t_add"
            local vector = p3l.array("f64", 2 ^ 18)
            for _ = 1, N do
                assert(s(vector) + s(p3l.share(vector)) == 0)
            end
        ]])
    end)
end)
