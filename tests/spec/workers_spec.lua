-- The processes behind a run: that they exist, overlap, are reused, and fit the machine.
local lfs = require "lfs"
local support = require "support"
local meet = require "fixtures.meet"

local p3l = support.load("forms", "faults")
local seq, farm, range = p3l.seq, p3l.farm, p3l.range
local tabulate, count_distinct = support.tabulate, support.count_distinct

-- A kernel that returns its item only once `count` calls for `chosen` items are under way at once.
local function meeting(count, chosen)
    local log = support.scratch() .. "/log"
    return function(x)
        if not chosen or chosen(x) then
            meet.gather(log, count)
        end
        return x
    end,
        log
end

local function worker_pids(degree)
    local kernel, log = meeting(degree)
    farm(kernel, degree):run(range(1, degree))
    local pids = meet.notes(log)
    table.sort(pids)
    return pids
end

describe("workers", function()
    it("are as many distinct processes as the degree, even above the number of CPUs", function()
        local pids = worker_pids(5)
        pids[#pids + 1] = support.pid
        assert.equal(6, count_distinct(pids))
    end)

    it("are no more than the degree", function()
        assert.is_true(count_distinct(farm("t_pid", 2):run(range(1, 100000))) <= 2)
    end)

    it("each get a share under a static schedule", function()
        local s = farm("t_pid", 3, { schedule = "static" })
        assert.equal(3, count_distinct(s:run(range(1, 3000))))
    end)

    it("are one for each stage of a pipe, or one for all when fused", function()
        local s = seq "t_pid" .. seq(function(pid) return pid == p3l.pid() end)
        assert.is_false(s(0))
        assert.is_true(p3l.fuse(s)(0))
    end)

    it("are not used in sequential mode", function()
        assert.same({ support.pid }, farm("t_pid", 3):run({ 1 }, { sequential = true }))
    end)

    for mode, options in support.modes() do
        it("are new for each item of a fresh farm in " .. mode .. " mode", function()
            local s = farm("t_static_count", 2, { fresh = true })
            assert.same({ 1, 1, 1, 1, 1, 1, 1 }, s:run(range(1, 7), options()))
        end)
    end

    it("are kept across runs, errors and shapes, and leak no descriptor", function()
        local code = [[
            local seen, count = {}, 0
            local function pid() return p3l.pid() end
            local function descriptors()
                local open = 0
                for _ in require("lfs").dir "/proc/self/fd" do open = open + 1 end
                return open
            end
            local function work()
                for _, s in ipairs { farm(pid, 2), pipe(pid, pid), seq(pid) } do
                    for _, id in ipairs(s:run(p3l.range(1, 20))) do
                        count, seen[id] = count + (seen[id] and 0 or 1), true
                    end
                    pcall(seq(error), "no")
                end
                collectgarbage()
            end
            work()
            local before = descriptors()
            for _ = 1, 30 do work() end
            print(count <= 6 or count, descriptors() <= before + 24)
        ]]
        assert.equal("true\ttrue\n", support.output(support.p3l { "run", "-e", code }))
    end)

    it("do not pile up behind readers that were dropped", function()
        local pids = {}
        for i = 1, 100 do
            pids[i] = seq("t_pid"):stream(range(1, math.huge), { window = 1 }):recv()
        end
        assert.is_true(count_distinct(pids) < 50)
    end)

    it("open no network port, and rest while they have nothing to do", function()
        local code = [[
            for _ in farm(pipe(tostring, tostring), 2):stream(p3l.lines "-") do
                print "ready"
                io.flush()
            end
        ]]
        local job = support.start_p3l({ "run", "-e", code }, { stdin = true })
        job:write "1\n"
        job:expect "ready"
        local pids, sockets = job:processes(), 0
        local network = ""
        for _, name in ipairs { "tcp", "tcp6", "udp", "udp6" } do
            network = network .. (support.proc(job.pid, "net/" .. name) or "")
        end
        for _, pid in ipairs(pids) do
            for _, fd in ipairs(support.list("/proc/" .. pid .. "/fd")) do
                local target = lfs.symlinkattributes(("/proc/%d/fd/%s"):format(pid, fd), "target")
                local inode = (target or ""):match "^socket:%[(%d+)%]"
                sockets = sockets + (inode and 1 or 0)
                assert.is_nil(inode and network:find(" " .. inode .. " ", 1, true))
            end
        end
        assert.is_true(#pids >= 3 and sockets >= #pids)
        support.wait_until_steady(function()
            local ticks = ""
            for _, pid in ipairs(pids) do
                ticks = ticks
                    .. support.proc(pid, "stat"):match("%) " .. ("%S+ "):rep(11) .. "(%d+ %d+)")
            end
            return ticks
        end)
    end)
end)

describe("work overlaps:", function()
    it("the stages of a pipe", function()
        local log = support.scratch() .. "/log"
        local function stage(item)
            return function(x)
                if x == item then
                    meet.gather(log, 3)
                end
                return x
            end
        end
        assert.same({ 1, 2, 3 }, p3l.pipe(stage(3), stage(2), stage(1)):run(range(1, 3)))
    end)

    it("the elements of a vector", function()
        assert.same({ 1, 2, 3 }, p3l.mapvector(meeting(3), 3) { 1, 2, 3 })
    end)

    it("the tasks of a loop's body", function()
        local task = meeting(math.min(2, p3l.workers()))
        local function body(x) return p3l.maptask(task, { x, x })[2] + 1 end
        assert.equal(2, p3l.loop(function() return false end, body)(1))
    end)

    it("the halves of a reduction", function()
        local kernel = meeting(2)
        local function add(a, b) return kernel(a + b) end
        assert.equal(36, p3l.reducevector(add, 2)(tabulate(8)))
        kernel = meeting(2)
        assert.same({ 36 }, p3l.reduce(add):run(range(1, 8)))
    end)

    it("the rows of a stencil", function()
        local kernel = meeting(2)
        local s = p3l.stencil(
            function(near) return kernel(near(0, 0)) end,
            { shape = { 8, 8 }, workers = 2 }
        )
        assert.same(tabulate(64), support.elements(s(p3l.array("i32", tabulate(64)))))
    end)

    it("successive items of a stream, in each data-parallel skeleton", function()
        local function never() return false end
        assert.same({ { 1 }, { 2 } }, p3l.mapvector(meeting(2), 2):run { { 1 }, { 2 } })
        assert.same({ 1, 2 }, p3l.loop(never, farm(meeting(2), 2)):run { 1, 2 })
        local s = p3l.fddc {
            atomic = tostring,
            solve = meeting(2),
            split = never,
            join = never,
            workers = 2,
        }
        assert.same({ 1, 2 }, s:run { 1, 2 })
    end)
end)

describe("nothing waits behind a slow item while a worker is free:", function()
    local function count_results(s, count)
        return (s .. p3l.reduce(math.max)):run(range(1, count))[1]
    end

    it("a few slow items after a million instant ones", function()
        local kernel, log = meeting(3, function(x) return x > 1000000 end)
        assert.equal(1000003, count_results(farm(kernel, 3), 1000003))
        assert.equal(3, count_distinct(meet.notes(log)))
    end)

    it("slow neighbours in the middle of instant ones", function()
        local kernel, log = meeting(3, function(x) return x > 100000 and x <= 100003 end)
        assert.equal(200000, count_results(farm(kernel, 3), 200000))
        assert.equal(3, count_distinct(meet.notes(log)))
    end)

    it("a first item that lasts until the last has started", function()
        local kernel = meeting(2, function(x) return x == 1 or x == 100000 end)
        assert.equal(100000, count_results(farm(kernel, 2), 100000))
    end)

    it("slow neighbours in a vector", function()
        local kernel = meeting(2, function(x) return x == 50000 or x == 50001 end)
        assert.equal(100000, #p3l.mapvector(kernel, 2)(range(1, 100000)))
    end)

    it("the results before it, though they shared its batch", function()
        local gate = support.scratch() .. "/gate"
        local reader = seq(function(x)
            if x == 50000 then
                meet.await(gate)
            end
            return x
        end):stream(range(1, 50000))
        for _ = 1, 49999 do
            assert.truthy(reader:recv(10))
        end
        meet.mark(gate)
        assert.equal(50000, reader:recv())
    end)

    it("later results, in an unordered farm", function()
        local gate = support.scratch() .. "/gate"
        local reader = farm(function(x)
            if x == 1 then
                meet.await(gate)
            end
            return x
        end, 2, { ordered = false }):stream(range(1, 100))
        for _ = 2, 100 do
            assert.is_true(reader:recv(10) > 1)
        end
        meet.mark(gate)
        assert.same({ 1 }, (support.drain(reader)))
    end)
end)
