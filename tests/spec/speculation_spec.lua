-- Wasted work, in the statistics and the reports.
local support = require "support"
local json = require "dkjson"
local p3l = require "p3l"

describe("the statistics of a run", function()
    for mode, options in support.modes() do
        it("count what each stage computed in vain, in " .. mode .. " mode", function()
            local reader = p3l.pipe("square", "increment"):stream(p3l.range(1, 50), options())
            assert.same({ 2, 5, 10 }, { reader:recv(), reader:recv(), (reader:recv()) })
            support.wait_until(function() return p3l.stats().produced > 3 end, "more results")
            reader:close()
            local stats = p3l.stats()
            assert.equal(3, stats.consumed)
            for _, stage in ipairs(stats.stages) do
                assert.equal(stage.total.items - 3, stage.wasted)
            end
            support.contains(
                stats,
                stats.produced .. " items computed and 3 consumed; wasted work: "
            )
        end)

        it("find no waste in a run that is read to its end, in " .. mode .. " mode", function()
            p3l.pipe(p3l.filter "is_even", "square", p3l.reduce "add_i64")
                :run({ 1, 2, 3 }, options())
            for _, stage in ipairs(p3l.stats().stages) do
                assert.equal(0, stage.wasted)
            end
            assert.is_nil(tostring(p3l.stats()):find "wasted")
        end)
    end
end)

describe("the command's reports", function()
    local result
    setup(function()
        result = support.p3l {
            "run",
            "--stats",
            "--trace=trace",
            "--profile=page",
            "-e",
            [[
            local naturals = p3l.process(function(_, output)
                for n = 1, 9 do output:send(n) p3l.sleep(0.01) end
            end)({}, { observe = "<n>" })
            naturals:recv()
            repeat p3l.sleep(0.01) until p3l.observations()["<n>"].produced == 9
            local squares = seq("square"):stream({ 1, 2, 3 })
            squares:recv()
            repeat p3l.sleep(0.01) until p3l.stats().produced == 3
            squares:close()]],
        }
        support.output(result)
    end)

    it("print the waste of stages and of processes", function()
        support.contains(result.stderr, "wasted work: square 2 items")
        assert.matches("<n> +0 +0 +9 +1 +8\n", result.stderr)
    end)

    it("record it over time", function()
        local produced, wasted = {}, nil
        for _, event in ipairs(json.decode(support.read(result.cwd .. "/trace")).traceEvents) do
            produced[#produced + 1] = event.name == "<n>" and event.args.produced or nil
            wasted = event.name == "wasted" and event.args or wasted
        end
        assert.is_true(#produced >= 2 and produced[1] < 9 and produced[#produced] == 9)
        assert.same({ square = 2 }, wasted)
        support.contains(support.read(result.cwd .. "/page"), "Observed: &lt;n&gt;", ">consumed<")
    end)
end)
