-- Processes and channels whose ends are on different hosts.
local bed = require "bed"
local support = require "support"

local MIB = 1024 * 1024
local THREE = { "--hosts", "alpha:1,beta:1,gamma:1" }

describe("processes", function()
    after_each(bed.tidy)

    it("have a node for each slot, and run on the one that is asked for", function()
        local code = [[
            local where = p3l.process(function(_, output)
                output:send { p3l.node(), p3l.nodes(), probe.host() }
            end)
            local hosts = {}
            for node = 1, p3l.nodes() do
                local answer = where({}, { on = node }):recv()
                assert(answer[1] == node and answer[2] == 4)
                hosts[node] = answer[3]
            end
            print(probe.tally(hosts))]]
        assert.equal("alpha=1 beta=3", bed.output({ "--hosts", "alpha:1,beta:3" }, code))
    end)

    it("pass a stream from host to host, through a skeleton, in order", function()
        local code = [[
            local step = p3l.process(function(input, output)
                for x in input do output:send(2 * x) end
            end)
            local doubled = step(step(p3l.range(1, 50000), { on = 1 }), { on = 2 })
            local count = 0
            for y in step((farm "increment"):stream(doubled), { on = 3 }) do
                count = count + 1
                assert(y == 8 * count + 2)
            end
            print(count)]]
        assert.equal("50000", bed.output(THREE, code))
    end)

    it("send straight to a reader whose writer has travelled", function()
        bed.reset_counters()
        local route = bed.output(
            THREE,
            [[
            local taker = p3l.process(function(_, output)
                local reader, writer = p3l.channel()
                output:send { writer }
                local bytes = 0
                for block in reader do bytes = bytes + #block end
                output:send(probe.host() .. " " .. bytes)
            end)({}, { on = 1 })
            local giver = p3l.process(function(input, output)
                local writer = input:recv()[1]
                for _ = 1, 32 do writer:send(("x"):rep(2 ^ 20)) end
                writer:close()
                output:send(probe.host())
            end)({ (taker:recv()) }, { on = 2 })
            print(giver:recv() .. " " .. taker:recv())]]
        )
        local giver, taker = route:match "^(%a+) (%a+) 33554432$"
        assert.is_true(giver ~= taker, route)
        assert.near(33 * MIB, bed.bytes(giver, taker), MIB)
        assert.near(0, bed.bytes(nil, "head"), MIB)
    end)

    it("start processes and skeletons on other hosts", function()
        local code = [[
            local child = p3l.process(function(input, output)
                output:send(probe.host())
                output:send(p3l.reduce("add_i64"):run(p3l.seq("square"):stream(input))[1])
            end)
            local parent = p3l.process(function(_, output)
                local answers = child(p3l.range(1, 100), { on = 3 })
                output:send(tostring(answers:recv() ~= probe.host()) .. " " .. answers:recv())
            end)
            print((parent({}, { on = 1 }):recv()))]]
        assert.equal("true 338350", bed.output(THREE, code))
    end)

    it("carry Eden's maps", function()
        local code = [[
            local eden = require "p3l.eden"
            local function square(x) return x * x end
            for _, map in ipairs { "map_par", "map_farm", "map_rw" } do
                local count = 0
                for y in eden[map](square, p3l.range(1, 12)) do
                    count = count + 1
                    assert(y == count * count, map)
                end
                print(count)
            end]]
        assert.equal("12\n12\n12", bed.output(THREE, code))
    end)

    it("fail their readers when their host is lost", function()
        local job = bed.start(
            THREE,
            [[
            local reader = p3l.process(function(_, output)
                output:send(probe.host())
                p3l.sleep(600)
            end)({}, { on = 2 })
            print("on " .. reader:recv())
            local _, failure = pcall(reader.recv, reader)
            print(failure.kind, failure.host)]]
        )
        local host = job:expect "on (%a+)\n"
        support.kill(bed.processes(host), "KILL")
        support.contains(support.output(job:wait()), "crash\t" .. host)
    end)
end)
