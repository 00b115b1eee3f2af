-- Random nestings, in parallel and in sequential mode, against plain Lua loops.
-- P3L_SEEDS=COUNT tries more seeds, and P3L_SEED=N starts at seed N (alone, it tries only that).
local support = require "support"
local meet = require "fixtures.meet"
local model = require "fixtures.model"
local nestings = require "fixtures.nestings"
local twins = require "fixtures.twins"

local p3l = support.load "twins"

local FIRST = tonumber(os.getenv "P3L_SEED" or 1)
local COUNT = tonumber(os.getenv "P3L_SEEDS" or os.getenv "P3L_SEED" and 1 or 200)

local function gist(case, failure)
    local complaint = tostring(failure.message):match "bad %d+ at %d+;"
    if case.fatal and (failure.kind == "crash" or complaint and not failure.kind) then
        return "crash"
    end
    return complaint or tostring(failure)
end

local function stand_in(failure)
    local position = failure.item or 0
    return position % 2 == 0 and position + 1 or nil
end

local function outcome(case, results, errors)
    if case.unordered then
        table.sort(results)
    end
    errors = model.map(function(e) return gist(case, e) .. " item " .. tostring(e.item) end, errors)
    if case.unordered then
        table.sort(errors)
    end
    return { results = results, errors = errors }
end

local function draw_case(maker)
    maker.failing, maker.drawing = maker:one_in(3), maker:one_in(6)
    maker.deaths = maker:one_in(5) and maker:between(1, 2) or 0
    local case = {
        program = maker:program(),
        on_error = maker.failing and maker:one_in(2) and stand_in or nil,
        window = maker:pick { 1, 2, 17, false, false, false, false } or nil,
        source = maker:pick { "list", "packed", "range", "function" },
        first = maker:between(0, 900000),
        count = maker:pick { 0, 1, 2, 13, 13, 97, 97, 1009 },
    }
    case.timeout = maker:one_in(6) and 1000 or nil
    case.retries = maker.deaths == 0 and maker:one_in(10) and 0 or nil
    if case.window or case.retries then -- either can cost a round trip for each item
        case.count = math.min(case.count, 13)
    end
    if (case.on_error or not maker.failing) and maker:one_in(8) then
        local last = maker:farm(maker:stateless(1))
        case.unordered, last.options.ordered = true, false
        table.insert(case.program, last)
    end
    case.items = support.tabulate(case.count, function(i) return case.first + 3 * (i - 1) end)
    local ok, results, errors = pcall(model.run, case.program, case.items, case.on_error)
    if maker:exhausted() then
        return draw_case(maker)
    end
    assert(ok, results)
    if maker:one_in(2) then
        maker:add_naps()
    end
    if #errors > 0 and #errors < 3 and not maker.drawing and maker:one_in(3) then
        case.fatal = true
        maker:make_fatal()
    end
    case.expected = outcome(case, results, errors)
    return case
end

local function source_of(case)
    if case.source == "function" then
        local position = 0
        return function()
            position = position + 1
            return case.items[position]
        end
    elseif case.source == "range" then
        return p3l.range(case.first, case.first + 3 * (case.count - 1), 3)
    end
    return case.source == "packed" and p3l.array("i64", case.items) or case.items
end

local function run(case, skeleton, seed, sequential)
    local errors = {}
    local options = { sequential = sequential, seed = seed, window = case.window }
    options.timeout, options.retries = case.timeout, case.retries
    if case.on_error then
        function options.on_error(failure)
            errors[#errors + 1] = failure
            return stand_in(failure)
        end
    end
    local results, failure = support.drain(skeleton:stream(source_of(case), options))
    errors[#errors + 1] = type(failure) == "string" and { message = failure } or failure
    return outcome(case, results, errors)
end

local function compare(what, expected, actual)
    for _, part in ipairs { "errors", "results" } do
        for i = 1, math.max(#expected[part], #actual[part]) do
            if expected[part][i] ~= actual[part][i] then
                error(
                    ("%s: %s[%d] is %s, not %s"):format(
                        what,
                        part,
                        i,
                        tostring(actual[part][i]),
                        tostring(expected[part][i])
                    ),
                    0
                )
            end
        end
    end
end

local function check(maker, case, expression, seed)
    local skeleton = assert(load("local p3l, twins = ...; return " .. expression))(p3l, twins)
    local parallel = run(case, skeleton, seed, false)
    if #maker.graves == 0 and not maker.failing then -- recovery would hide a crash of the engine's
        for _, stage in ipairs(p3l.stats().stages) do
            assert(stage.total.retries == 0, "a worker died unasked")
        end
    end
    if case.fatal then
        return compare("parallel mode", case.expected, parallel)
    end
    for _, grave in ipairs(maker.graves) do
        meet.mark(grave) -- in sequential mode a death would be ours
    end
    local sequential = run(case, skeleton, seed, true)
    if maker.drawing then -- the model cannot know the draws
        compare("parallel against sequential mode", sequential, parallel)
    else
        compare("sequential mode", case.expected, sequential)
        compare("parallel mode", case.expected, parallel)
    end
end

describe("a random nesting", function()
    for seed = FIRST, FIRST + COUNT - 1 do
        local maker = nestings.maker(seed, support.scratch())
        it("agrees with plain loops for P3L_SEED=" .. seed, function()
            local case = draw_case(maker)
            local expression = nestings.source(case.program)
            local ok, failure = pcall(check, maker, case, expression, seed)
            assert(
                ok,
                ("%s\n%s\non %s"):format(
                    tostring(failure),
                    expression,
                    nestings.literal {
                        source = case.source,
                        first = case.first,
                        step = 3,
                        count = case.count,
                        window = case.window,
                        timeout = case.timeout,
                        retries = case.retries,
                        on_error = case.on_error and true,
                    }
                )
            )
        end)
    end
end)
