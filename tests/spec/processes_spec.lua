-- Processes, in both modes.
local support = require "support"
local p3l = support.load("faults", "forms")

local drain, failure, tabulate = support.drain, support.failure, support.tabulate
local process = p3l.process

local function square(x) return x * x end

local squares = process(function(input, output)
    for x in input do
        output:send(x * x)
    end
end)

local naturals = process(function(_, output)
    for n = 1, math.huge do
        output:send(n)
    end
end)

local function take(reader, count)
    return tabulate(count, function() return (reader:recv()) end)
end

for mode in support.modes() do
    describe("in " .. mode .. " mode, a process", function()
        setup(function() p3l.configure { sequential = mode == "sequential" } end)
        teardown(function() p3l.configure { sequential = false } end)

        it("reads every kind of source", function()
            local path = support.write(support.scratch() .. "/numbers", "1\n2\n3\n")
            local n, reader, writer = 0, p3l.channel()
            for i = 1, 3 do
                writer:send(i)
            end
            writer:close()
            for _, source in ipairs {
                { 1, 2, 3 },
                p3l.array("i64", { 1, 2, 3 }),
                p3l.range(1, 3),
                p3l.lines(path),
                reader,
                p3l.merge { { 1, 3 }, { 2 } },
                (p3l.seq("increment"):stream { 0, 1, 2 }),
                function()
                    n = n + 1
                    return n <= 3 and n or nil
                end,
            } do
                assert.same({ 1, 4, 9 }, (drain(squares(source))))
            end
            assert.same({}, (drain(squares())))
            failure(function() squares(327) end, "is not a source")
        end)

        it("keeps the order of a long stream, through processes and skeletons", function()
            local add = process(function(input, output)
                for x in input do
                    output:send(x + 1)
                end
            end)
            local count = 0
            for y in add(add(p3l.farm("increment", 2):stream(add(p3l.range(1, 400000))))) do
                count = count + 1
                assert(y == count + 4)
            end
            assert.equal(400000, count)
        end)

        it("takes over a reader from where it has been read to", function()
            local numbers = naturals()
            assert.same({ 1, 2, 3 }, take(numbers, 3))
            local rest = squares(numbers)
            assert.same({ 16, 25 }, take(rest, 2))
            rest:close()
        end)

        it("starts without being asked for anything", function()
            local path = support.scratch() .. "/started"
            local reader = process(function() assert(io.open(path, "w")):close() end)()
            support.wait_until(function() return p3l.sleep(0.01) or support.exists(path) end, "it")
            reader:close()
        end)

        it("runs " .. (mode == "parallel" and "on a node of its own" or "in the driver"), function()
            local where = process(function(input, output)
                output:send(p3l.pid())
                input:recv()
            end)
            local first, second = where((p3l.channel())), where((p3l.channel()))
            local pids = { p3l.pid(), first:recv(), (second:recv()) }
            assert.equal(mode == "parallel" and 3 or 1, support.count_distinct(pids))
            first:close()
            second:close()
        end)

        it("is placed in turn, or where it is told", function()
            local where = process(function(_, output) output:send { p3l.node(), p3l.nodes() } end)
            local nodes = p3l.nodes()
            assert.same({ 1, p3l.workers() }, { p3l.node(), nodes })
            assert.same({ nodes, nodes }, where({}, { on = nodes }):recv())
            assert.equal(
                nodes,
                support.count_distinct(tabulate(nodes, function() return where():recv()[1] end))
            )
            failure(function() where({}, { on = nodes + 1 }) end, "there are only " .. nodes)
        end)

        it("starts processes, even by the name of its own abstraction", function()
            local sieve
            sieve = process(function(input, output)
                local prime = input:recv()
                if prime then
                    output:send(prime)
                    for x in
                        sieve(function()
                            for x in input do
                                if x % prime ~= 0 then
                                    return x
                                end
                            end
                        end)
                    do
                        output:send(x)
                    end
                end
            end)
            assert.same({ 2, 3, 5, 7, 11, 13, 17, 19 }, (drain(sieve(p3l.range(2, 20)))))
        end)

        it("calls kernels, skeletons and tasks, and sees shared arrays", function()
            local shared = p3l.share(p3l.array("i64", { 5, 6 }))
            local total = p3l.farm("square", 2) .. p3l.reduce "add_i64"
            local lookup = p3l.seq(function(i) return shared[i] end)
            local results = process(function(input, output)
                output:send(p3l.seq("t_faulty")(7))
                output:send(total:run(input)[1])
                output:send(p3l.maptask(square, { 2, 3 }))
                output:send { shared[1], lookup(2), p3l.seq("square"):run(shared) }
                output:send(select(2, pcall(p3l.seq, "sqare")).message)
                output:send(select(2, pcall(p3l.load, "k.c")).kind)
            end)(p3l.range(1, 10))
            assert.same({ 7, 385, { 4, 9 }, { 5, 6, { 25, 36 } } }, take(results, 4))
            support.contains(results:recv(), "square")
            assert.same({ "usage" }, (drain(results)))
        end)

        it("answers through writers that come in items, or as upvalues", function()
            local log, logger = p3l.channel()
            local requests, requester = p3l.channel()
            local server = process(function(input)
                for request in input do
                    request.reply:send(request.n * 2)
                    request.reply:close()
                    logger:send(request.n)
                end
                logger:close()
            end)(requests)
            local client = process(function(input, output)
                local service = input:recv()
                for n = 1, 500 do
                    local reply, writer = p3l.channel(1)
                    service:send { n = n, reply = writer }
                    output:send(reply:recv())
                end
                service:close()
            end) { requester }
            assert.same(tabulate(500, function(n) return 2 * n end), (drain(client)))
            assert.same(tabulate(500), (drain(log)))
            assert.same({}, (drain(server)))
        end)

        it("shares a writer with others, whose items a close does not lose", function()
            local reader, writer = p3l.channel()
            local sender = process(function(input)
                for x in input do
                    writer:send(x)
                end
            end)
            drain(p3l.merge { sender(p3l.range(1, 500)), sender(p3l.range(501, 1000)) })
            writer:close()
            local items = drain(reader)
            table.sort(items)
            assert.same(tabulate(1000), items)
        end)

        it("is fed by its own results", function()
            local tasks, writer = p3l.channel()
            local results, seen = squares(tasks), {}
            writer:send(2)
            for y in results do
                seen[#seen + 1] = y
                if y > 1000 then
                    writer:close()
                else
                    writer:send(y)
                end
            end
            assert.same({ 4, 16, 256, 65536 }, seen)
        end)

        it("fails its readers with what it raises, after its items", function()
            local side, writer = p3l.channel()
            local raising = process(function(_, output)
                output:send(1)
                output:send(2)
                error(writer and { code = 7 })
            end)
            local items, err = drain(squares(raising()))
            assert.same({ { 1, 4 }, "kernel", { code = 7 } }, { items, err.kind, err.raised })
            assert.matches("^processes_spec.lua:%d+$", err.stage)
            assert.same({ code = 7 }, select(2, drain(side)).raised)
        end)

        it("fails with its source, after the items before that", function()
            local items, err = drain(squares { 2, 3, print })
            assert.same({ { 4, 9 }, "type" }, { items, err.kind })
            items, err = drain(squares(p3l.seq("t_faulty", { at = 3 }):stream { 1, 2, 3 }))
            assert.same({ { 1, 4 }, "t_faulty" }, { items, err.stage })
            failure(function() p3l.seq("square"):run(squares { 1, "x" }) end, "attempt to")
        end)

        it("ends, with those that it started, when its reader closes", function()
            local reader = process(function(_, output)
                for x in naturals({}, { observe = "inner " .. mode }) do
                    output:send(x)
                end
            end)({}, { observe = "outer " .. mode })
            assert.same({ 1, 2 }, take(reader, 2))
            reader:close()
            local before = p3l.observations()
            p3l.sleep(0.05)
            assert.same(before, p3l.observations())
            assert.is_true(before["inner " .. mode].produced >= before["outer " .. mode].produced)
        end)

        it("ends when the process that it feeds has", function()
            local alive, writer = p3l.channel()
            local endless = process(function(_, output)
                while true do
                    output:send(1)
                    if not writer:send(1) then
                        return
                    end
                end
            end)
            local first = process(function(input, output) output:send(input:recv()) end)(endless())
            assert.same({ 1 }, (drain(first)))
            repeat
            until not alive:recv(0.2)
            first:close()
            alive:close()
        end)

        it("that is dropped says so to its other channels", function()
            local reader, writer = p3l.channel()
            local function start()
                process(function() return writer:send(1), p3l.sleep(600) end)()
            end
            collectgarbage "stop"
            start()
            assert.equal(1, reader:recv())
            collectgarbage "restart"
            collectgarbage()
            failure(function() reader:recv() end, "was not kept")
        end)

        it("has four counts, which its window bounds", function()
            local label = "window " .. mode
            local reader = squares(p3l.range(1, math.huge), { window = 3, observe = label })
            assert.same({ 1, 4 }, take(reader, 2))
            support.wait_until(function()
                p3l.sleep(0.01)
                return p3l.observations()[label].sent == 9
            end, "it to stall")
            p3l.sleep(0.05)
            reader:close()
            assert.same(
                { sent = 9, taken = 6, produced = 5, consumed = 2 },
                p3l.observations()[label]
            )
        end)

        it("is polled without waiting", function()
            local reader, items = squares { 1, 2, 3 }, {}
            repeat
                local y, why = reader:recv(0)
                items[#items + 1] = y
            until why == "closed"
            assert.same({ 1, 4, 9 }, items)
        end)

        it("serves an event loop through a descriptor, even behind other readers", function()
            local function readable(fd) return p3l.seq "t_readable"(fd, { sequential = true }) end
            for _, wrap in ipairs {
                function(reader) return reader end,
                function(reader) return p3l.merge { reader } end,
                function(reader) return (p3l.seq("identity"):stream(reader)) end,
            } do
                local tasks, writer = p3l.channel()
                local reader = wrap(squares(tasks))
                local fd = reader:fd()
                local function goes_quiet() return not reader:recv(0) and not readable(fd) end
                local function gets_item() return readable(fd) and reader:recv(0) end
                for n = 1, 3 do
                    support.wait_until(goes_quiet, "silence")
                    writer:send(n)
                    assert.equal(n * n, support.wait_until(gets_item, "an item"))
                end
                reader:close()
            end
        end)

        it("draws random numbers that the seed fixes, other than its siblings'", function()
            local code = [[
                local draw = p3l.process(function(_, output) output:send(math.random(1e9)) end)
                print(draw():recv(), draw():recv())]]
            local function draws(...)
                return support.output(support.p3l { "run", "--seed", "5", ... })
            end
            local line = draws("-e", code)
            assert.not_equal(line:match "^(%d+)\t(%d+)")
            assert.equal(line, draws("--sequential", "-e", code))
        end)
    end)
end

describe("a process that dies", function()
    for _, how in ipairs { "kill", "exit" } do
        it("by " .. how .. " fails its readers with that, after all that it had sent", function()
            local side, writer = p3l.channel()
            local log = support.scratch() .. "/starts"
            local reader = process(function(_, output)
                local file = assert(io.open(log, "a"))
                file:write "x"
                file:close()
                local die = writer and p3l.seq("t_faulty", { at = 1, how = how })
                for i = 1, 3000 do
                    output:send(i)
                end
                die(1)
            end)()
            local items, err = drain(squares(reader))
            assert.same(tabulate(3000, square), items)
            assert.same({ "crash", how == "kill" and 9 or nil }, { err.kind, err.signal })
            assert.equal("crash", select(2, drain(side)).kind)
            assert.equal("x", support.read(log))
        end)
    end

    it("keeps its counts", function()
        drain(process(function(input, output)
            output:send(input:recv())
            os.exit(3)
        end)({ 1, 2 }, { observe = "dead" }))
        assert.same({ sent = 2, taken = 1, produced = 1, consumed = 1 }, p3l.observations().dead)
    end)
end)

describe("closing a reader ends a process", function()
    it("that is stuck in C", function()
        local mark = support.scratch() .. "/stuck"
        local command = "touch " .. support.quote(mark) .. "; sleep 600"
        local reader = process(function(_, output)
            output:send(p3l.pid())
            os.execute(command)
        end)()
        local pid = reader:recv()
        support.wait_until(function() return support.exists(mark) end, "it to be stuck")
        reader:close()
        assert.is_false(support.alive(pid))
    end)

    it("that catches errors, and gives its node to the next", function()
        local stubborn = process(function(input, output)
            output:send(p3l.pid())
            while true do
                pcall(input.recv, input)
            end
        end)
        assert.equal(
            1,
            support.count_distinct(tabulate(3, function()
                local reader = stubborn(p3l.channel(), { on = 1 })
                local pid = reader:recv()
                reader:close()
                return pid
            end))
        )
    end)
end)

describe("sequential mode", function()
    setup(function() p3l.configure { sequential = true } end)
    teardown(function() p3l.configure { sequential = false } end)

    it("says who waits on what in a deadlock, and goes on afterwards", function()
        local full, writer = p3l.channel(1)
        local stuck = process(function() return writer:send(1), writer:send(2) end)()
        local err = failure(function() squares(stuck):recv() end)
        assert.equal("deadlock", err.kind)
        local here = "%(processes_spec.lua:%d+%)"
        assert.matches("the main program waits for an item from the output of process", err.message)
        assert.matches(here .. " waits for an item from the input of process %d+", err.message)
        assert.matches(here .. " waits for room in the channel made at .*spec.lua:%d+", err.message)
        assert.equal(1, full:recv())
        assert.same({ 4 }, (drain(squares { 2 })))
    end)

    it("sees a deadlock with no process, or through a skeleton", function()
        local reader, writer = p3l.channel(1)
        writer:send(1)
        failure(function() writer:send(2) end, "deadlock", "waits for room in the channel")
        failure(function() p3l.seq("square"):run(reader) end, "deadlock", "for an item from")
    end)

    it("sees none while a process sleeps or a kernel works", function()
        local slow = p3l.seq(function(x) return p3l.sleep(0.15) or x end)
        local late = process(function(input, output)
            p3l.sleep(0.15)
            output:send(slow(input:recv()))
        end)
        assert.same({ 1 }, slow:run(late(slow:stream { 1 })))
    end)

    it("runs one process at a time, in the same order every time", function()
        local function order()
            local reader, writer = p3l.channel()
            local busy = process(function(input)
                local name = input:recv()
                for _ = 1, 10 do
                    local start = p3l.clock()
                    repeat
                    until p3l.clock() > start + 0.002
                    writer:send { name = name, start = start, stop = p3l.clock() }
                end
            end)
            drain(p3l.merge { busy { "a" }, busy { "b" }, busy { "c" } })
            writer:close()
            local spans, names = drain(reader), ""
            for i, span in ipairs(spans) do
                assert.is_true(i == 1 or span.start >= spans[i - 1].stop)
                names = names .. span.name
            end
            return names
        end
        assert.equal(order(), order())
    end)

    it("keeps a timeout even if a process never waits", function()
        local reader = process(function(input)
            repeat
            until not input
        end)()
        assert.same({ nil, "timeout" }, { reader:recv(0.01) })
        reader:close()
    end)
end)

describe("the command", function()
    local NESTED = [[
        local spin = p3l.process(function(_, output)
            output:send(1)
            p3l.farm(function() while true do end end, 2):run { 1, 2 }
        end)
        local reader = p3l.process(function(_, output)
            for x in spin() do output:send(x) end
        end)()
        print(reader:recv())
        io.stdout:flush()
    ]]

    for _, flags in ipairs { "--workers=2", "--sequential" } do
        it("leaves nothing after Ctrl-C, with " .. flags, function()
            local code = flags == "--sequential" and NESTED:gsub("p3l.farm.-\n", "p3l.sleep(600)\n")
                or NESTED
            local job = support.start_p3l { "run", flags, "-e", code .. "reader:recv()" }
            job:wait_until(function() return job:stdout() == "1\n" end, "an item")
            support.kill({ job.pid }, "INT")
            assert.equal(130, job:wait().status)
            support.wait_until(function() return #job:processes() == 0 end, "its processes to end")
        end)
    end

    it("ends its processes with the program, after what they printed", function()
        local job = support.start_p3l {
            "run",
            "-e",
            NESTED .. "p3l.process(function() print 'first' end)():recv() print 'second'",
        }
        assert.equal("1\nfirst\nsecond\n", support.output(job:wait()))
        support.wait_until(function() return #job:processes() == 0 end, "its processes to end")
    end)

    it("holds memory steady under a process that outruns its reader", function()
        local growth = support.output(support.p3l {
            "run",
            "-e",
            [[
            local function shared_kib()
                local status = assert(io.open "/proc/self/status"):read "*a"
                return tonumber(status:match "RssShmem:%s*(%d+)")
            end
            local flood = p3l.process(function(_, output)
                local item = ("x"):rep(10000)
                while output:send(item) do end
            end)
            for _ = 1, 20 do
                local reader = flood()
                for _ = 1, 2000 do reader:recv() end
                reader:close()
            end
            print(shared_kib())]],
        })
        assert.is_true(tonumber(growth) < 32 * 1024, growth)
    end)
end)
