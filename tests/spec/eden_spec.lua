-- The skeletons of p3l.eden.
local support = require "support"
local p3l = support.load "faults"
local eden = require "p3l.eden"

local drain, tabulate = support.drain, support.tabulate

local function square(x) return x * x end

for mode in support.modes() do
    describe("in " .. mode .. " mode,", function()
        setup(function() p3l.configure { sequential = mode == "sequential" } end)
        teardown(function() p3l.configure { sequential = false } end)

        for name, count in pairs { map_par = 7, map_farm = 3000, map_rw = 300 } do
            local map = eden[name]

            it(name .. " maps a function, a kernel or a skeleton, in order", function()
                assert.same(tabulate(count, square), (drain(map(square, p3l.range(1, count)))))
                assert.same({ 4, 9, 16 }, (drain(map("square", { 2, 3, 4 }))))
                assert.same({ 5 }, (drain(map(p3l.pipe("square", "increment"), { 2 }))))
                assert.same(
                    { false, true },
                    (drain(map(function(x) return not x end, { 1, false })))
                )
                assert.same({}, (drain(map(square, {}))))
            end)

            it(name .. " fails at the first bad item, after those before it", function()
                local function picky(x)
                    p3l.sleep(x == 1 and 0.05 or 0)
                    return x % 4 ~= 0 and x or error("item " .. x .. " is bad")
                end
                local items, err = drain(map(picky, tabulate(8)))
                assert.same({ 1, 2, 3 }, items)
                support.contains(err, "item 4 is bad")

                items, err = drain(map(square, p3l.seq("t_faulty", { at = 4 }):stream(tabulate(8))))
                assert.same({ 1, 4, 9 }, items)
                support.contains(err, "item 4 is bad")
            end)

            it(name .. " is fed by its own results, and closes its source", function()
                local tasks, writer = p3l.channel()
                local results = map(square, tasks)
                writer:send(2)
                for _ = 1, 3 do
                    writer:send((results:recv()))
                end
                assert.equal(65536, results:recv())
                results:close()
                assert.same({ nil, "closed" }, { writer:send(1) })
            end)
        end

        it("map_par has all its processes at once", function()
            local arrivals, writer = p3l.channel()
            local results = eden.map_par(function(x)
                local go, permit = p3l.channel()
                writer:send(permit)
                return x + go:recv()
            end, tabulate(5))
            for _, permit in ipairs(tabulate(5, function() return arrivals:recv() end)) do
                permit:send(10)
            end
            assert.same({ 11, 12, 13, 14, 15 }, (drain(results)))
        end)

        it("map_farm divides as it is told", function()
            local results = eden.map_farm(square, tabulate(5), {
                n = 2,
                unshuffle = function(n, list)
                    assert.equal(2, n)
                    return { { list[1], list[2] }, { list[3], list[4], list[5] } }
                end,
                shuffle = function(readers)
                    local all = drain(readers[1])
                    for y in readers[2] do
                        all[#all + 1] = y
                    end
                    return all
                end,
            })
            assert.same(tabulate(5, square), (drain(results)))
        end)

        it("shuffle undoes unshuffle", function()
            for n = 1, 4 do
                assert.same(
                    tabulate(1001),
                    (drain(eden.shuffle(eden.unshuffle(n, tabulate(1001)))))
                )
            end
        end)

        it("map_rw works ahead by exactly workers times prefetch", function()
            local label = "rw " .. mode
            local tasks = p3l.observe("tasks of " .. label, p3l.range(1, math.huge))
            local results = eden.map_rw(square, tasks, { n = 3, prefetch = 2, observe = label })
            assert.same(tabulate(10, square), tabulate(10, function() return (results:recv()) end))
            support.wait_until(function()
                p3l.sleep(0.01)
                return p3l.observations()[label].produced == 16
            end, "the tasks that were handed out")
            results:close()
            assert.equal(16, p3l.observations()["tasks of " .. label])
        end)

        it("a ring passes items on to the next", function()
            for _, size in ipairs { 1, 4 } do
                local seen = eden.ring(function(x, previous, following, index)
                    local text = index .. ":"
                    for _ = 1, size do
                        following:send(x)
                        x = previous:recv()
                        text = text .. x
                    end
                    return text
                end, tabulate(size, function(i) return string.char(96 + i) end))
                local expected = size == 1 and { "1:a" }
                    or { "1:dcba", "2:adcb", "3:badc", "4:cbad" }
                assert.same(expected, (drain(seen)))
            end
        end)

        it("a ring fails when one of its processes does", function()
            local _, err = drain(
                eden.ring(
                    function(x, previous) return x == 2 and error "broken" or previous:recv() end,
                    { 1, 2, 3 }
                )
            )
            support.contains(err, "broken")
        end)

        it("a torus joins each process to four neighbours", function()
            local seen = eden.torus(function(x, links, row, column)
                links.right:send(x)
                links.down:send(x)
                return row .. column .. links.left:recv() .. links.up:recv()
            end, { { "a", "b", "c" }, { "d", "e", "f" } })
            assert.same({ "11cd", "12ae", "13bf", "21fa", "22db", "23ec" }, (drain(seen)))
            support.failure(function() eden.torus(print, { { 1, 2 }, { 3 } }) end, "equally long")
        end)
    end)
end
