-- Channels and readers within one program.
local support = require "support"
local p3l = require "p3l"

local drain, failure, tabulate = support.drain, support.failure, support.tabulate

describe("a channel", function()
    it("carries every kind of value, as it was when it was sent", function()
        local reader, writer = p3l.channel()
        local record = { name = "x", list = { 1, 2.5, false } }
        local items = { 1, -2.5, false, "", "a\0b", ("z"):rep(3e6), record, {} }
        for _, item in ipairs(items) do
            assert.is_true(writer:send(item))
        end
        writer:send(p3l.array("i32", { 4, 5 }))
        record.name = "changed"
        writer:close()
        local received = drain(reader)
        assert.same({ 4, 5 }, support.elements(table.remove(received)))
        record.name = "x"
        assert.same(items, received)
        assert.same({ nil, "closed" }, { reader:recv() })
    end)

    it("holds exactly its capacity", function()
        for _, capacity in ipairs { 1, 3, 100 } do
            local reader, writer = p3l.channel(capacity)
            for i = 1, capacity do
                assert.is_true(writer:send(i, 0))
            end
            assert.same({ nil, "timeout" }, { writer:send(0, 0.01) })
            assert.equal(1, reader:recv(0))
            assert.is_true(writer:send(capacity + 1, 0))
            assert.same({ nil, "timeout" }, { writer:send(0, 0) })
            writer:close()
            assert.same(tabulate(capacity, function(i) return i + 1 end), (drain(reader)))
        end
    end)

    it("is bounded in bytes by default, and always takes one item", function()
        for _, item in ipairs { 7, ("x"):rep(1000), ("x"):rep(9e6) } do
            local reader, writer = p3l.channel()
            local size, count = type(item) == "string" and #item + 16 or 16, 0
            while writer:send(item, 0) do
                count = count + 1
            end
            assert.is_true(count >= 1 and (count - 1) * size < 5e6 and count * size > 4e6, count)
            for _ = 1, count do
                assert.equal(item, reader:recv(0))
            end
            assert.is_true(writer:send(item, 0))
            reader:close()
        end
    end)

    it("says when there is nothing yet, and when the other end has gone", function()
        local reader, writer = p3l.channel()
        assert.same({ nil, "timeout" }, { reader:recv(0) })
        assert.same({ nil, "timeout" }, { reader:recv(0.01) })
        writer:send(1)
        reader:close()
        assert.same({ nil, "closed" }, { writer:send(2) })
        assert.same({ nil, "closed" }, { reader:recv() })
        writer:close()

        reader, writer = p3l.channel()
        writer:close()
        assert.same({ nil, "closed" }, { writer:send(1) })
        assert.same({}, (drain(reader)))
    end)

    it("refuses what cannot travel, and goes on", function()
        local reader, writer = p3l.channel()
        failure(function() writer:send(nil) end, "nil")
        failure(function() writer:send { f = print } end, "item.f", "a function")
        failure(function() writer:send(reader) end, "a reader")
        failure(function() writer:send(1, -1) end, "negative")
        failure(function() p3l.channel(0) end, "the capacity")
        writer:send(1)
        assert.equal(1, reader:recv())
        reader:close()
    end)

    for mode, options in support.modes() do
        it("feeds a stream from that stream's own results, in " .. mode .. " mode", function()
            local tasks, writer = p3l.channel(64) -- the most that are outstanding
            local halves = p3l.seq(function(x) return math.floor(x / 2) end)
                :stream(tasks, options())
            writer:send(64)
            local outstanding, leaves = 1, 0
            for half in halves do
                outstanding = outstanding - 1
                for _ = 1, half > 0 and 2 or 0 do
                    writer:send(half)
                    outstanding = outstanding + 1
                end
                leaves = leaves + (half == 0 and 1 or 0)
                if outstanding == 0 then
                    writer:close()
                end
            end
            assert.equal(64, leaves)
        end)

        it("feeds a stream while its writer waits for room, in " .. mode .. " mode", function()
            local tasks, writer = p3l.channel(1)
            local squares = p3l.seq("square"):stream(tasks, options())
            writer:send(2)
            writer:send(3)
            writer:close()
            assert.same({ 4, 9 }, (drain(squares)))
        end)

        it("takes items from kernels that hold its writer, in " .. mode .. " mode", function()
            local reader, writer = p3l.channel()
            local replies = tabulate(50, function(i) return { n = i, reply = writer } end)
            local s = p3l.farm(function(x) return x.reply:send(x.n) and writer:send(-x.n) end, 2)
            s:run(replies, options())
            s:run(replies, options())
            writer:close()
            local items = drain(reader)
            assert.equal(200, #items)
            assert.equal(100, support.count_distinct(items))
        end)
    end

    it("is closed with a stream that reads it", function()
        local reader, writer = p3l.channel()
        p3l.seq("square"):stream(reader):close()
        assert.same({ nil, "closed" }, { writer:send(1) })
    end)

    it("cannot be made in a kernel", function()
        local s = p3l.seq(function() return p3l.channel() end)
        assert.equal("usage", failure(function() s(1) end, "not in a kernel").kind)
    end)
end)

describe("a merge", function()
    it("takes from each reader in turn, and ends with the last", function()
        local merged = p3l.merge { { 1, 2, 3 }, {}, p3l.range(10, 11), { false } }
        assert.same({ 1, 10, false, 2, 11, 3 }, (drain(merged)))
        assert.same({}, (drain(p3l.merge {})))
    end)

    it("is held up by no silent reader, and closes them all", function()
        local silent, writer = p3l.channel()
        local merged = p3l.merge { silent, p3l.seq("square"):stream { 2, 3 } }
        assert.same({ 4, 9 }, { merged:recv(), (merged:recv()) })
        assert.same({ nil, "timeout" }, { merged:recv(0.01) })
        merged:close()
        assert.same({ nil, "closed" }, { writer:send(1) })
    end)

    it("fails as one of its readers does", function()
        local broken = p3l.seq(function() error "no good" end):stream { 1 }
        local _, err = drain(p3l.merge { p3l.channel(), broken })
        support.contains(err, "no good")
    end)
end)

describe("p3l.reader", function()
    it("reads any source", function()
        local path = support.write(support.scratch() .. "/lines", "a\r\nb")
        assert.same({ "a", "b" }, (drain(p3l.reader(p3l.lines(path)))))
        assert.same({ 1.5 }, (drain(p3l.reader(p3l.array("f64", { 1.5 })))))
        local items, err = drain(p3l.reader(function() return nil, "out of paper" end))
        assert.same({ {}, "source", "out of paper" }, { items, err.kind, err.message })
    end)

    it("asks a function again once another reader has changed", function()
        local slow = p3l.seq(function(x) return p3l.sleep(0.02) or x end):stream { 1, 2 }
        local doubled = p3l.reader(function()
            local x, why = slow:recv(0)
            return x and 2 * x, why
        end, { slow })
        assert.same({ 4, 16 }, p3l.seq("square"):run(doubled))
    end)
end)

describe("p3l.observe", function()
    it("counts what is taken, and draws nothing ahead", function()
        local drawn = 0
        local observed = p3l.observe("no demand", function()
            drawn = drawn + 1
            return drawn
        end)
        assert.same({ 0, 0 }, { drawn, p3l.observations()["no demand"] })
        assert.same({ 1, 2 }, { observed:recv(), (observed:recv()) })
        observed:close()
        assert.same({ 2, 2 }, { drawn, p3l.observations()["no demand"] })
    end)

    it("adds up the streams that have one label", function()
        for _ = 1, 2 do
            assert.same({ 1, 4, 9 }, p3l.seq("square"):run(p3l.observe("a: é", { 1, 2, 3 })))
        end
        assert.equal(6, p3l.observations()["a: é"])
        assert.matches("a: é +6", tostring(p3l.observations()))
    end)
end)
