-- Sources, sinks and readers.
local support = require "support"
local meet = require "fixtures.meet"

local p3l = support.load("forms", "faults")
local seq, farm, range, pardo, startstop = p3l.seq, p3l.farm, p3l.range, p3l.pardo, p3l.startstop
local failure, tabulate, drain = support.failure, support.tabulate, support.drain

local same = farm(function(x) return x end, 2)

local function counter(last)
    local count = 0
    return function()
        count = count + 1
        return count <= last and count or nil
    end
end

local function file_with(text) return support.write(support.scratch() .. "/mon café.txt", text) end

for mode, options in support.modes() do
    describe("in " .. mode .. " mode,", function()
        local function items(source) return same:run(source, options()) end

        describe("a source may be", function()
            it("a list, a packed array or a function", function()
                assert.same({ 1, false, "x" }, items { 1, false, "x" })
                assert.same({ 1.5, 2 }, items(p3l.array("f32", { 1.5, 2 })))
                assert.same(tabulate(10007), items(counter(10007)))
                assert.same({ "a", "b" }, items(("a b"):gmatch "%a"))
            end)

            it("a range, which can be used again", function()
                local down = range(5, -2, -3)
                assert.same({ 5, 2, -1 }, items(down))
                assert.same({ 5, 2, -1 }, items(down))
                assert.same({ 3 }, items(range(3, 3)))
                assert.same({}, items(range(1, 0)))
                failure(function() range(1, 5, 0) end, "step")
                assert.has_error(function() range(1.5, 5) end)
            end)

            it("init and next", function()
                local next_item, inits = nil, 0
                local source = {
                    init = function()
                        next_item, inits = counter(3), inits + 1
                    end,
                    next = function() return next_item() end,
                }
                assert.same({ { 1, 2, 3 }, { 1, 2, 3 } }, { items(source), items(source) })
                assert.equal(2, inits)
            end)

            it("the reader of another run", function()
                local squares = farm("t_square", 2):stream(range(1, 3001), options())
                assert.same(tabulate(3001, function(i) return i * i end), items(squares))
                local failing = seq "t_inverse":stream({ 1, 0 }, options())
                failure(function() items(failing) end, "cannot invert")
            end)

            it("the lines of a file, however it was saved", function()
                local long = ("x"):rep(3000000)
                for text, lines in pairs {
                    [""] = {},
                    ["\n"] = { "" },
                    ["a\n\nb\n"] = { "a", "", "b" },
                    ["a\r\n\r\nb"] = { "a", "", "b" },
                    ["é\0\255\n"] = { "é\0\255" },
                    ["\239\187\191a\r\nb\r\n"] = { "a", "b" },
                    [long .. "\nb"] = { long, "b" },
                } do
                    assert.same(lines, items(p3l.lines(file_with(text))))
                end
            end)

            it("the blocks of a file, cut anywhere or at line ends", function()
                assert.same({ "abc", "d\r\n", "e" }, items(p3l.blocks(file_with "abcd\r\ne", 3)))
                local text =
                    table.concat(tabulate(500, function(i) return ("x"):rep(i % 97) end), "\n")
                local blocks = items(p3l.blocks(file_with(text), 64, { lines = true }))
                assert.equal(text, table.concat(blocks))
                assert.is_true(#blocks > 200)
                for i = 1, #blocks - 1 do
                    assert.equal("\n", blocks[i]:sub(-1))
                end
                assert.has_error(function() items(p3l.blocks(file_with "a", 0)) end)
            end)

            it("nothing else", function()
                failure(function() items(42) end, "source")
                failure(function() items(nil) end, "source")
                failure(function() items { name = "not a list" } end, "source")
            end)
        end)

        describe("a source fails the run with the cause, after its earlier items:", function()
            for name, fail in pairs {
                ["nil and a message"] = function() return nil, "cable cut" end,
                ["a raised error"] = function() error "cable cut" end,
            } do
                it(name, function()
                    local next_item = counter(3)
                    local results, e = drain(same:stream(function()
                        local item = next_item()
                        if item then
                            return item
                        end
                        return fail()
                    end, options { on_error = function() end }))
                    assert.same({ 1, 2, 3 }, results)
                    support.contains(e, "cable cut")
                end)
            end

            it("a file that cannot be opened or read", function()
                local folder = support.scratch()
                failure(
                    function() items(p3l.lines(folder .. "/absent")) end,
                    "absent",
                    "No such file"
                )
                failure(function() items(p3l.lines(folder)) end, "directory")
                failure(
                    function() items(p3l.blocks("/proc/self/mem", 10)) end,
                    "Input/output error"
                )
            end)
        end)

        describe("a sink may be", function()
            it("a function, which runs in the driver", function()
                local seen = {}
                pardo(function()
                    return startstop(range(1, 1009), function(x) seen[#seen + 1] = x end, same)
                end, options())
                assert.same(tabulate(1009), seen)
            end)

            it("init, item and finish, whose result pardo returns", function()
                local events = {}
                local program = startstop({ "a", "b" }, {
                    init = function() events[#events + 1] = "<" end,
                    item = function(x) events[#events + 1] = x end,
                    finish = function(e) return table.concat(events) .. tostring(e) end,
                }, same)
                assert.equal("<abnil", pardo(program, options()))
                assert.equal("<ab<abnil", pardo(program, options()))
            end)

            it("told of the error that ends the run", function()
                local told = {}
                local sink = { item = function() end, finish = function(e) told[#told + 1] = e end }
                failure(function() pardo(startstop({ 1, 0 }, sink, seq "t_inverse"), options()) end)
                function sink.item() error "tray empty" end
                failure(
                    function() pardo(startstop(range(1, math.huge), sink, same), options()) end,
                    "tray empty"
                )
                assert.equal(2, #told)
                assert.equal(2, told[1].item)
                support.contains(told[2], "tray empty")
            end)

            it("a function that starts runs of its own", function()
                local seen = {}
                local function sink(x) seen[x] = seq "t_square"(x, options()) end
                pardo(startstop(range(1, 3), sink, same), options())
                assert.same({ 1, 4, 9 }, seen)
            end)

            it("a file of bytes or of lines", function()
                local path = file_with "old and longer content"
                pardo(
                    startstop({ "a", "", "\0b", p3l.array("u8", { 99 }) }, p3l.write(path), same),
                    options()
                )
                assert.equal("a\0bc", support.read(path))
                pardo(
                    startstop({ "a", 12, 0.5, "" }, p3l.write(path, { lines = true }), same),
                    options()
                )
                assert.equal("a\n12\n0.5\n\n", support.read(path))
                pardo(startstop({}, p3l.write(path), same), options())
                assert.equal("", support.read(path))
            end)

            it("the file that the source reads", function()
                local path = file_with "a\nb\n"
                local sink = p3l.write(path, { lines = true })
                pardo(startstop(p3l.lines(path), sink, farm(string.upper, 2)), options())
                assert.equal("A\nB\n", support.read(path))
            end)

            it("a file that a failed run leaves as it was", function()
                local folder = support.scratch()
                local path = support.write(folder .. "/out", "old")
                local function write(source, s)
                    pardo(startstop(source, p3l.write(path, { lines = true }), s), options())
                end
                failure(function() write(range(-9999, 1), seq "t_inverse") end, "cannot invert")
                failure(function() write({ "a", { "b" } }, same) end, "table")
                assert.same({ { "out" }, "old" }, { support.list(folder), support.read(path) })
                path = folder .. "/absent/out"
                failure(function() write({ 1 }, same) end, "absent/out", "No such file")
            end)
        end)

        describe("a reader", function()
            it("gives items, then says that it is closed", function()
                local reader = same:stream({ 1, false }, options())
                assert.same({ 1, false }, { reader:recv(), (reader:recv()) })
                for _ = 1, 2 do
                    assert.same({ nil, "closed" }, { reader:recv() })
                end
            end)

            it("serves an endless source until it is closed", function()
                local reader = same:stream(range(1, math.huge), options())
                for i = 1, 3000 do
                    assert.equal(i, reader:recv())
                end
                reader:close()
                reader:close()
                assert.same({ nil, "closed" }, { reader:recv() })
            end)

            it("works beside others, and inside a coroutine", function()
                local readers = tabulate(
                    3,
                    function(i) return same:stream(range(i, math.huge), options()) end
                )
                coroutine.wrap(function()
                    for turn = 0, 200 do
                        for i, reader in ipairs(readers) do
                            assert.equal(i + turn, reader:recv())
                        end
                    end
                end)()
            end)
        end)

        it("window bounds the items drawn and not yet consumed", function()
            for _, window in ipairs { 1, 5 } do
                local drawn, consumed, widest = 0, 0, 0
                pardo(
                    startstop(function()
                        if drawn < 200 then
                            drawn = drawn + 1
                            widest = math.max(widest, drawn - consumed)
                            return drawn
                        end
                    end, function() consumed = consumed + 1 end, same .. same),
                    options { window = window }
                )
                assert.equal(200, consumed)
                assert.is_true(widest <= window, "window " .. window .. " let in " .. widest)
            end
        end)
    end)
end

describe("a reader", function()
    local function gated(gate)
        return seq(function(x)
            meet.await(gate)
            return x
        end):stream { "late" }
    end

    it("times out, or polls, without losing the item", function()
        local gate = support.scratch() .. "/gate"
        local reader = gated(gate)
        assert.same({ nil, "timeout" }, { reader:recv(0) })
        assert.same({ nil, "timeout" }, { reader:recv(0.02) })
        meet.mark(gate)
        assert.equal("late", support.wait_until(function() return reader:recv(0) end))
    end)

    it("has a descriptor that is readable once there is an item", function()
        local gate = support.scratch() .. "/gate"
        local reader = gated(gate)
        local fd = reader:fd()
        local function readable() return seq "t_readable"(fd, { sequential = true }) end
        assert.is_false(readable())
        meet.mark(gate)
        support.wait_until(readable)
        assert.equal("late", reader:recv(0))
    end)

    -- Each way gets a function that starts a stream, and one that waits until it is at work.
    local ways = {
        close = function(stream, busy)
            local reader = stream()
            busy()
            reader:close()
        end,
        collection = function(stream, busy)
            local held = { (stream()) }
            busy()
            table.remove(held)
            collectgarbage()
            collectgarbage()
        end,
        ["break"] = not support.luajit and function(stream, busy)
            for _ in stream() do -- luacheck: ignore 512
                busy()
                break
            end
        end or nil,
    }
    for name, leave in pairs(ways) do
        it("cancels what feeds it on " .. name, function()
            local log = support.scratch() .. "/log"
            local s = seq(function(x)
                while x == 2 do
                    meet.note(log, 1)
                    p3l.sleep(0.002)
                end
                return x
            end)
            local function notes() return #meet.notes(log) end
            local function busy()
                support.wait_until(function() return notes() > 0 end)
            end
            collectgarbage "stop"
            finally(function() collectgarbage "restart" end)
            leave(function() return s:stream { 1, 2 } end, busy)
            support.wait_until_steady(notes)
        end)
    end
end)

describe("a source that has nothing yet delays no result:", function()
    it("a Lua function that waits for its first item to be worked on", function()
        local done = support.scratch() .. "/done"
        local next_item = counter(2)
        local results = (same .. seq(function(x) return meet.mark(done) and x or 0 end)):run(
            function()
                local item = next_item()
                if item == 2 then
                    meet.await(done)
                end
                return item
            end
        )
        assert.same({ 1, 0 }, results)
    end)

    it("a C source that blocks", function()
        local reader = same:stream(seq "t_one_then_silence")
        assert.equal(1, reader:recv(20))
        reader:close()
    end)

    it("a reader that is waiting", function()
        local reader = same:stream(same:stream(seq "t_one_then_silence"))
        assert.equal(1, reader:recv(20))
        assert.same({ nil, "timeout" }, { reader:recv(0.01) })
        reader:close()
    end)

    for mode, options in support.modes() do
        for name, program in pairs {
            ["a sink"] = 'pardo(startstop(p3l.lines "-", p3l.write("-", { lines = true }), s), o)',
            ["io.write"] = 'for line in s:stream(p3l.lines "-", o) do io.write(line, "\\n") end',
        } do
            it(("a pipe into p3l.lines, out by %s, in %s mode"):format(name, mode), function()
                local setup = "local s, o = farm(string.upper, 2), { sequential = %s }; "
                local job = support.start_p3l(
                    { "run", "-e", setup:format(options().sequential) .. program },
                    { stdin = true }
                )
                job:write "one\ntw"
                job:expect "^ONE\n$"
                job:write "o\n"
                job:expect "^ONE\nTWO\n$"
                job:close_input()
                assert.equal(0, job:wait().status)
            end)
        end
    end
end)

describe("p3l.lines of a stdin whose header the script has read", function()
    local code = 'io.read(); print(table.concat(seq(tostring):run(p3l.lines "-"), " "))'
    local text = "header\n1\n2\n"

    it("continues in a file", function()
        local result = support.p3l({ "run", "-e", code }, { stdin = text })
        assert.equal("1 2\n", support.output(result))
    end)

    it("refuses a pipe, whose lines are in Lua's buffer", function()
        local line = "cat | " .. support.quote(support.command) .. " run -e " .. support.quote(code)
        local result = support.run(line, { stdin = text })
        assert.same({ 1, "" }, { result.status, result.stdout })
        support.contains(result.stderr, "io.lines")
    end)
end)
