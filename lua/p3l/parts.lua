-- Taking skeletons apart and putting them together again, for the tools.
local core = require("p3l.core")
local p3l = require("p3l")
local text = require("p3l.text")

local parts = {}

---@type p3l.Rule
parts.rule = { wanted = "a skeleton", test = core.is_skeleton }

---The kinds of source that give the same items to every run.
parts.REPEATABLE = { list = true, array = true, range = true }

---The patterns that have a degree.
parts.HAS_DEGREE = {
    farm = true,
    reduce = true,
    mapvector = true,
    reducevector = true,
    fddc = true,
    stencil = true,
}

---@class p3l.Part
---@field skeleton p3l.Skeleton
---@field shape table its shape()
---@field name string the kernel's for a seq, else the pattern's
---@field number integer its place in the outline, from 1
---@field depth integer
---@field parent? p3l.Part
---@field slot? integer its place among its parent's parts

---Every part of a skeleton, outermost first and from left to right.
---@param skeleton p3l.Skeleton
---@return p3l.Part[]
function parts.list(skeleton)
    local list = {}
    local function visit(part, parent, slot)
        local shape = part:shape()
        local entry = {
            skeleton = part,
            shape = shape,
            name = shape.name or shape.pattern,
            number = #list + 1,
            depth = parent and parent.depth + 1 or 0,
            parent = parent,
            slot = slot,
        }
        list[#list + 1] = entry
        for i, child in ipairs(shape.parts) do
            visit(child, entry, i)
        end
    end
    visit(skeleton)
    return list
end

---The names of its kernels, from left to right.
---@param skeleton p3l.Skeleton
---@return string[]
function parts.kernels(skeleton)
    local names = {}
    for _, part in ipairs(parts.list(skeleton)) do
        if part.shape.pattern == "seq" then
            names[#names + 1] = part.name
        end
    end
    return names
end

---Whether its results may come in any order.
---@param skeleton p3l.Skeleton
---@return boolean
function parts.is_unordered(skeleton)
    for _, part in ipairs(parts.list(skeleton)) do
        if part.shape.ordered == false then
            return true
        end
    end
    return false
end

---@param stages p3l.Skeleton[] at least one
---@return p3l.Skeleton
function parts.chain(stages)
    return #stages == 1 and stages[1] or p3l.compose({ pattern = "pipe", parts = stages })
end

---@class p3l.Stage
---@field skeleton p3l.Skeleton what each of its processes runs
---@field degree integer
---@field name string

local function stage_name(skeleton)
    local kernels, pattern = table.concat(parts.kernels(skeleton), ", "), skeleton:shape().pattern
    return pattern == "seq" and kernels or ("%s(%s)"):format(pattern, kernels)
end

---A name for each stage of a run, by stage. Stages that would share one get their number too.
---@param stats p3l.Stats
---@return table<p3l.StageStats, string>
function parts.labels(stats)
    local labels, uses = {}, {}
    for _, stage in ipairs(stats.stages) do
        local name = text.one_line(stage.skeleton and stage_name(stage.skeleton) or stage.name)
        labels[stage], uses[name] = name, (uses[name] or 0) + 1
    end
    for i, stage in ipairs(stats.stages) do
        if uses[labels[stage]] > 1 then
            labels[stage] = ("%s (stage %d)"):format(labels[stage], i)
        end
    end
    return labels
end

---The stages of its process graph, in order.
---@param skeleton p3l.Skeleton
---@return p3l.Stage[]
function parts.stages(skeleton)
    local stages = {}
    local function visit(part, degree)
        local shape = part:shape()
        if parts.HAS_DEGREE[shape.pattern] then
            degree = degree * (shape.workers or p3l.workers())
        end
        if shape.pattern == "pipe" or shape.pattern == "farm" then
            for _, child in ipairs(shape.parts) do
                visit(child, degree)
            end
        else
            stages[#stages + 1] = { skeleton = part, degree = degree, name = stage_name(part) }
        end
    end
    visit(skeleton, 1)
    return stages
end

local identity

---A stage that only carries items from a source to a sink.
---@return p3l.Skeleton
function parts.identity()
    identity = identity or p3l.seq(function(x)
        return x
    end)
    return identity
end

return parts
