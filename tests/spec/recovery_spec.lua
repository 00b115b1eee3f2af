-- Workers that die.
local support = require "support"
local meet = require "fixtures.meet"

local p3l = support.load("forms", "faults")
local seq, farm, range = p3l.seq, p3l.farm, p3l.range
local failure, tabulate, drain = support.failure, support.tabulate, support.drain

local function killed_once(kernel, item)
    local grave = support.scratch() .. "/grave"
    return seq(kernel, { at = item, how = "kill", once = grave }), grave
end

local function triangle(i) return i * (i + 1) / 2 end

describe("every result comes once and in order after SIGKILL of", function()
    for position, name in ipairs { "first", "middle", "last" } do
        it("a busy worker at the " .. name .. " stage of a pipe", function()
            local killer, grave = killed_once("t_faulty", 7001)
            local stages = { "t_same_i64", "t_same_i64" }
            table.insert(stages, position, killer)
            local s = farm(p3l.pipe(stages[1], stages[2], stages[3]), 2)
            assert.same(tabulate(10007), s:run(range(1, 10007)))
            assert.is_true(support.exists(grave))
        end)
    end

    it("the next stage, while work for it is still queued; no other worker suffers", function()
        local code = [[
            local meet = require "fixtures.meet"
            local function slow(x) p3l.sleep(x % 3 == 0 and 0.004 or 0); return x end
            local function mortal(x)
                if x % 5 == 0 then meet.die_once("grave" .. x) end
                return x
            end
            local s = farm(slow, 1, { batch = 1 }) .. farm(mortal, 3)
            print(table.concat(s:run(p3l.range(1, 100)), " "))
        ]]
        local result = support.p3l { "run", "-e", code }
        local expected = table.concat(tabulate(100), " ") .. "\n"
        assert.same({ expected, "" }, { result.stdout, result.stderr })
    end)

    it("the worker that holds a scan, in C or in Lua", function()
        local in_c, grave = killed_once("t_faulty_sum", 7001)
        assert.same(tabulate(10007, triangle), p3l.scan(in_c, 0):run(range(1, 10007)))
        assert.is_true(os.remove(grave))
        local in_lua = p3l.scan(function(state, x)
            state.sum = state.sum + x
            if x == 7001 then
                meet.die_once(grave)
            end
            return state, state.sum
        end, { sum = 0 })
        assert.same(tabulate(10007, triangle), in_lua:run(range(1, 10007)))
        assert.is_true(support.exists(grave))
    end)

    it("a worker in a reduction", function()
        local operator, grave = killed_once("t_faulty_max", 7002)
        assert.same({ 10007 }, p3l.reduce(operator):run(range(1, 10007)))
        assert.is_true(support.exists(grave))
    end)

    it("a worker of the pool that is given a sink before its death is known", function()
        local program = p3l.startstop(range(1, 9), seq "t_checksum", seq "t_same_i64")
        local expected = p3l.pardo(program)
        local pids = p3l.pipe(seq "t_pid", function(pid) return { pid, p3l.pid() } end)(1)
        support.kill(pids, "STOP")
        local killer = support.start { "sh", "-c", 'sleep 0.1; kill -KILL "$1"', "sh", pids[1] }
        support.kill(pids[2], "CONT")
        assert.equal(expected, p3l.pardo(program))
        killer:wait()
    end)

    it("an idle worker, in a run or in the pool, even with no retries", function()
        local reader = farm("t_pid", 2):stream(range(1, 4), { window = 1, retries = 0 })
        local pid = reader:recv()
        support.kill(pid, "KILL")
        support.wait_until(function() return not support.alive(pid) end)
        local pids = drain(reader)
        assert.equal(3, #pids)
        support.kill(pids[3], "KILL")
        support.wait_until(function() return not support.alive(pids[3]) end)
        assert.same(tabulate(100), farm("t_same_i64", 3):run(range(1, 100), { retries = 0 }))
    end)

    it("all workers at once, again and again", function()
        local code = [[
            local function same(x) return x end
            local s = farm(pipe(function(x) return { x, ("x"):rep(2000) } end, same), 2)
                .. scan(function(count, x) return count + 1, count + 1 - x[1] end, 0)
            local count = 0
            for difference in s:stream(p3l.range(1, 20000), { window = 2000 }) do
                assert(difference == 0)
                count = count + 1
                if count % 4000 == 0 then
                    print("at " .. count)
                    io.flush()
                    io.read()
                end
            end
            print(count)
        ]]
        local job = support.start_p3l({ "run", "-e", code }, { stdin = true })
        for count = 4000, 20000, 4000 do
            job:expect("at " .. count)
            local workers = job:processes()
            for i = #workers, 1, -1 do
                if workers[i] == job.pid then
                    table.remove(workers, i)
                end
            end
            assert.is_true(#workers > 0)
            job:write "\n"
            support.kill(workers, "KILL")
        end
        assert.matches("\n20000\n$", support.output(job:wait()))
    end)
end)

describe("one item in a million that", function()
    local ITEM, SIGABRT, SIGSEGV = 765432, 6, 11

    for how, signal in pairs { segfault = SIGSEGV, abort = SIGABRT, exit = false } do
        local s = farm(seq("t_faulty", { at = ITEM, how = how }), 2)

        it("ends in " .. how .. " is blamed, after everything before it", function()
            local count = 0
            local e = failure(function()
                for x in s:stream(range(1, 1000000)) do
                    count = x == count + 1 and x or -1
                end
            end)
            assert.same(
                { ITEM - 1, "crash", "t_faulty", ITEM, ITEM, signal },
                { count, e.kind, e.stage, e.item, e.value, e.signal or false }
            )
            support.contains(e.traceback, how == "segfault" and "store_through_null" or "misbehave")
        end)

        it("ends in " .. how .. " is all that on_error loses", function()
            local blamed = {}
            local total = (s .. seq "t_same_value" .. p3l.reduce "t_add"):run(range(1, 1000000), {
                on_error = function(e) blamed[#blamed + 1] = e.item end,
            })
            assert.same({ { ITEM }, { triangle(1000000) - ITEM } }, { blamed, total })
        end)
    end

    it("crashes a batch kernel or a scan is found too", function()
        local fault = { at = ITEM, how = "segfault" }
        for _, s in ipairs {
            farm(seq("t_faulty_all", fault), 2),
            p3l.scan(seq("t_faulty_sum", fault), 0),
        } do
            local e = failure(
                function() (s .. p3l.reduce "t_faulty_max"):run(range(1, 1000000)) end
            )
            assert.same({ "crash", ITEM }, { e.kind, e.item })
        end
    end)
end)

describe("on_error carries on after a crash", function()
    local fault = { at = 3, how = "segfault" }
    local function kind(e) return e.kind end

    it("in a scan, from the state before that item", function()
        local s = p3l.scan(seq("t_faulty_sum", fault), 0)
        assert.same({ 1, 3, "crash", 7, 12 }, s:run(range(1, 5), { on_error = kind }))
    end)

    it("in a fresh farm, even in sequential mode", function()
        local s = farm(seq("t_faulty", fault), 2, { fresh = true })
        for _, options in support.modes() do
            assert.same({ 1, 2, "crash", 4 }, s:run(range(1, 4), options { on_error = kind }))
        end
    end)
end)

describe("retries", function()
    local function calls_until_crash(options)
        local log = support.scratch() .. "/log"
        local results, e = drain(farm(function(x)
            meet.note(log, x)
            return x == 300 and os.exit(3) or x
        end, 2):stream(range(1, 400), options))
        local calls = {}
        for _, item in ipairs(meet.notes(log)) do
            calls[item] = (calls[item] or 0) + 1
        end
        assert.equal("crash", e.kind)
        return calls, results, e
    end

    it("are two by default", function()
        assert.equal(3, calls_until_crash()[300])
        assert.equal(5, calls_until_crash { retries = 4 }[300])
    end)

    it("of 0 repeat no call, and still deliver all before the guilty item", function()
        local calls, results, e = calls_until_crash { retries = 0 }
        for item, count in pairs(calls) do
            assert.equal(1, count, "calls for item " .. item)
        end
        assert.same({ tabulate(299), 300 }, { results, e.item })
    end)

    it("do not apply to a set-up that always crashes, even with on_error", function()
        local s = farm(seq("t_faulty_setup", { how = "segfault" }), 2)
        local e = failure(function()
            s:run(range(1, math.huge), { on_error = function() end })
        end)
        assert.same({ "crash", "t_faulty_setup" }, { e.kind, e.stage })
    end)

    it("do not apply to a sink, which runs once", function()
        local program =
            p3l.startstop(range(1, 9), killed_once("t_faulty_sink", 5), seq "t_same_i64")
        assert.equal("crash", failure(function() p3l.pardo(program) end, "t_faulty_sink").kind)
    end)
end)

describe("a worker", function()
    it("that is stopped, given up on and continued, does no harm, unlike a slow one", function()
        local folder = support.scratch()
        local slow = seq(function(x)
            meet.note(folder .. "/slow", 1)
            meet.await(folder .. "/finished")
            return x
        end):stream { "patient" }
        local results = farm(function(x)
            if x == 20 and meet.first(folder .. "/stopped") then
                meet.note(folder .. "/pid", p3l.pid())
                meet.signal_self "STOP"
                return ("?"):rep(100000)
            elseif x == 20 then
                os.execute(("kill -s CONT %d 2>/dev/null"):format(meet.notes(folder .. "/pid")[1]))
            end
            return string.char(x):rep(100000)
        end, 2):run(range(1, 60), { retries = 1 })
        assert.equal(60, #results)
        for x, result in ipairs(results) do
            assert.is_true(result == string.char(x):rep(100000))
        end
        meet.mark(folder .. "/finished")
        assert.same({ "patient", 1 }, { slow:recv(), #meet.notes(folder .. "/slow") })
    end)

    it("that is stopped is not blamed by a timeout", function()
        local mark = support.scratch() .. "/stopped"
        assert.equal(
            1,
            seq(function(x)
                if meet.first(mark) then
                    meet.signal_self "STOP"
                end
                return x
            end)(1, { timeout = 0.3 })
        )
    end)

    it("that crashes in sequential mode is the program's crash", function()
        local result = support.p3l {
            "run",
            "--sequential",
            "--plugin",
            support.plugin "faults",
            "-e",
            'seq("t_faulty", { at = 1, how = "abort" })(1)',
        }
        assert.equal(128 + 6, result.status)
    end)
end)

describe("recovery redoes only the lost parts of", function()
    local COUNT = 64

    -- Returns a slow kernel that dies once, late, and a check that few calls were repeated.
    local function mortal()
        local folder = support.scratch()
        return function(x)
            meet.note(folder .. "/log", x)
            if #meet.notes(folder .. "/log") >= COUNT - 8 then
                meet.die_once(folder .. "/grave")
            end
            p3l.sleep(0.005)
            return x
        end, function()
            local calls = #meet.notes(folder .. "/log")
            assert.is_true(calls > COUNT and calls <= COUNT * 1.6, calls .. " calls")
        end
    end

    it("a mapvector", function()
        local kernel, check = mortal()
        assert.same(tabulate(COUNT), p3l.mapvector(kernel, 3)(tabulate(COUNT)))
        check()
    end)

    it("a reducevector", function()
        local kernel, check = mortal()
        local s = p3l.reducevector(function(a, b) return kernel(a + b) end, 3, 0)
        assert.equal(triangle(COUNT), s(tabulate(COUNT)))
        check()
    end)

    it("a reducevector whose worker dies in combining what it had lent", function()
        local folder = support.scratch()
        local s = p3l.reducevector(function(a, b)
            meet.note(folder .. "/log", 1)
            if a + b == triangle(COUNT) then
                meet.die_once(folder .. "/grave")
            end
            p3l.sleep(0.005)
            return a + b
        end, 3)
        assert.equal(triangle(COUNT), s(tabulate(COUNT)))
        local calls = #meet.notes(folder .. "/log")
        assert.is_true(calls >= COUNT and calls <= COUNT * 1.6, calls .. " calls")
    end)

    it("a stencil", function()
        local kernel, check = mortal()
        local s = p3l.stencil(
            function(near) return kernel(near(0)) end,
            { shape = { COUNT }, border = "zero", workers = 3 }
        )
        assert.same(tabulate(COUNT), support.elements(s(p3l.array("i64", tabulate(COUNT)))))
        check()
    end)

    it("a loop", function()
        local kernel, check = mortal()
        local s = p3l.loop(function(x) return x < COUNT end, function(x) return kernel(x) + 1 end)
        assert.equal(COUNT, s(0))
        check()
    end)

    it("an fddc", function()
        local kernel, check = mortal()
        local s = p3l.fddc {
            atomic = function(n) return n >= COUNT end,
            split = function(n) return { 2 * n, 2 * n + 1 } end,
            solve = kernel,
            join = function(parts) return parts[1] + parts[2] end,
            workers = 3,
        }
        assert.equal(triangle(2 * COUNT - 1) - triangle(COUNT - 1), s(1))
        check()
    end)
end)

describe("a task", function()
    local function tree(leaf)
        local function task(n)
            if n >= 32 then
                return leaf(n)
            end
            local parts = p3l.maptask(task, { 2 * n, 2 * n + 1 })
            return parts[1] + parts[2]
        end
        return seq(task)
    end

    it("may die once in each of many leaves, because only the innermost is blamed", function()
        local folder = support.scratch()
        assert.equal(
            32,
            tree(function(n)
                if n % 6 == 0 then
                    meet.die_once(folder .. "/" .. n)
                end
                return 1
            end)(1)
        )
        assert.equal(5, #support.list(folder))
    end)

    it("that always dies fails its item", function()
        local s = tree(function(n) return n == 50 and os.exit(1) or 1 end)
        assert.same({ 16, "crash" }, s:run({ 2, 3 }, { on_error = function(e) return e.kind end }))
    end)
end)
