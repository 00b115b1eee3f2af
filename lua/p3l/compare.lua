-- p3l.compare: several shapes of one program on the same input.
local arguments = require("p3l.arguments")
local bits = require("p3l.bits")
local core = require("p3l.core")
local endpoints = require("p3l.endpoints")
local p3l = require("p3l")
local parts = require("p3l.parts")
local text = require("p3l.text")

local REPEATS = 3
local SHAPE_WIDTH = 70

local shape_list = arguments.list_of(parts.rule, "a list of skeletons", 1, math.huge)

---@class p3l.Timing
---@field skeleton p3l.Skeleton
---@field seconds number the median
---@field difference? p3l.Difference from the first shape's results

---@class p3l.Comparison: { [integer]: p3l.Timing }
---@field agree boolean
local Comparison = {}

---@return string
function Comparison:__tostring()
    local rows, notes = { { "", "time", "speed-up", "shape" } }, {}
    for i, timing in ipairs(self) do
        rows[i + 1] = {
            tostring(i),
            text.duration(timing.seconds),
            ("%.2fx"):format(self[1].seconds / timing.seconds),
            text.clip(tostring(timing.skeleton), SHAPE_WIDTH),
        }
        local difference = timing.difference
        notes[#notes + 1] = difference
            and ("Shape %d differs from shape 1 at %s: %s instead of %s."):format(
                i,
                difference.place,
                difference.second,
                difference.first
            )
    end
    return text.columns(rows, { [4] = true })
        .. "\n"
        .. (self.agree and "The results agree." or table.concat(notes, "\n"))
end

local function repeatable(source)
    if
        getmetatable(source) == "p3l.range"
        and not pcall(function()
            return #source
        end)
    then
        arguments.refuse("compare: the source is endless")
    end
    return parts.REPEATABLE[endpoints.source(source)] and source or parts.identity():run(source)
end

---Runs each shape once to check its results, then times them in turns.
---@param shapes p3l.Skeleton[]
---@param source p3l.Source
---@param opts? table `repeats`, and options for the runs
---@return p3l.Comparison
return function(shapes, source, opts)
    arguments.check("compare", "the shapes", shapes, shape_list)
    local options = arguments.check("compare", "opts", bits.copy(opts or {}), arguments.table)
    local repeats =
        arguments.check("compare", "repeats", options.repeats or REPEATS, arguments.whole(1))
    options.repeats = nil
    source = repeatable(source)

    local comparison, times = setmetatable({ agree = true }, Comparison), {}
    local expected = shapes[1]:run(source, options)
    options.seed = options.seed or p3l.stats().seed
    for i, shape in ipairs(shapes) do
        local any_order = parts.is_unordered(shape) or parts.is_unordered(shapes[1])
        local difference = i > 1
            and bits.list_difference(expected, shape:run(source, options), any_order)
        comparison[i], times[i] = { skeleton = shape, difference = difference or nil }, {}
        comparison.agree = comparison.agree and not difference
    end
    for round = 1, repeats do
        for i, shape in ipairs(shapes) do
            local start = core.clock()
            shape:run(source, options)
            times[i][round] = core.clock() - start
        end
    end
    for i = 1, #shapes do
        table.sort(times[i])
        comparison[i].seconds = times[i][math.ceil(repeats / 2)]
    end
    return comparison
end
