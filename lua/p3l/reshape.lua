-- New skeletons from old ones. Each function here is also a method of skeletons.
local arguments = require("p3l.arguments")
local core = require("p3l.core")
local p3l = require("p3l")
local parts = require("p3l.parts")
local skeletons = require("p3l.skeletons")
local text = require("p3l.text")

local OUTLINE_WIDTH = 90
local WRAPPERS = { farm = true, fuse = true }

---A part of a skeleton: its number in `s:parts()`, the name of its kernel or pattern, or the part
---itself. Nil is the whole.
---@alias p3l.Address integer|string|p3l.Skeleton|nil

local refuse = arguments.refuse

local reshape = {}

local function outline(list)
    local rows = {}
    for i, part in ipairs(list) do
        local line = ("  "):rep(part.depth) .. tostring(part.skeleton)
        rows[i] = { tostring(i), text.clip(line, OUTLINE_WIDTH) }
    end
    return text.columns(rows, { [2] = true })
end

-- The one part at each address.
local function find(skeleton, at, last)
    local list = parts.list(arguments.check("reshape", "the first argument", skeleton, parts.rule))
    local function only(address)
        local found, numbers = nil, {}
        for number, part in ipairs(list) do
            if address == number or address == part.name or address == part.skeleton then
                found, numbers[#numbers + 1] = part, number
            end
        end
        local shown = core.preview(address)
        if not found then
            refuse("there is no part %s; the parts are\n%s", shown, outline(list))
        elseif #numbers > 1 then
            refuse(
                "%s could be part %s; give its number\n%s",
                shown,
                table.concat(numbers, " or "),
                outline(list)
            )
        end
        return found --[[@as p3l.Part]]
    end
    return only(at or 1), last and only(last)
end

-- The whole skeleton, with `new` in the place of `part`.
local function graft(part, new)
    while part.parent do
        local shape = part.parent.skeleton:shape()
        shape.parts[part.slot] = new
        part, new = part.parent, p3l.compose(shape)
    end
    return new
end

-- The part, or the nearest around it, that has one of the patterns.
local function enclosing(addressed, patterns, complaint)
    local part = addressed
    while not patterns[part.shape.pattern] do
        part = part.parent or refuse(complaint, tostring(addressed.skeleton))
    end
    return part --[[@as p3l.Part]]
end

---Every part, outermost first and from left to right. The list prints as a numbered outline.
---@param skeleton p3l.Skeleton
---@return p3l.Skeleton[]
function reshape.parts(skeleton)
    find(skeleton)
    local list, found = parts.list(skeleton), {}
    for i, part in ipairs(list) do
        found[i] = part.skeleton
    end
    return setmetatable(found, {
        __tostring = function()
            return outline(list)
        end,
    })
end

---@param skeleton p3l.Skeleton
---@param at p3l.Address
---@return p3l.Skeleton
function reshape.part(skeleton, at)
    return find(skeleton, at).skeleton
end

---@param skeleton p3l.Skeleton
---@param at p3l.Address
---@param new p3l.Skeleton|string|function
---@return p3l.Skeleton
function reshape.replace(skeleton, at, new)
    return graft(find(skeleton, at), skeletons.of("replace", "the new part", new))
end

---Changes the degree of a part, or of the nearest part around it that has one.
---@param skeleton p3l.Skeleton
---@param at p3l.Address
---@param degree? integer nil for the default
---@return p3l.Skeleton
---@overload fun(skeleton: p3l.Skeleton, degree: integer): p3l.Skeleton
function reshape.degree(skeleton, at, degree)
    if degree == nil and type(at) == "number" then
        at, degree = nil, at
    end
    local complaint = "%s has no degree; use wrap to put it in a farm"
    local part = enclosing(find(skeleton, at), parts.HAS_DEGREE, complaint)
    part.shape.workers = degree
    return graft(part, p3l.compose(part.shape))
end

-- The outermost part that runs in the same process as `part`, if that is a filter or a flatmap.
local function whole_stage(part)
    local pattern = part.parent and part.parent.shape.pattern
    return (pattern == "filter" or pattern == "flatmap") and whole_stage(part.parent) or part
end

---Puts a part in a farm. The kernel of a filter or flatmap stands for that stage.
---@param skeleton p3l.Skeleton
---@param at p3l.Address
---@param degree? integer
---@param options? table as for `farm`
---@return p3l.Skeleton
function reshape.wrap(skeleton, at, degree, options)
    local part = whole_stage(find(skeleton, at))
    return graft(part, p3l.farm(part.skeleton, degree, options))
end

---Takes away a farm or a fuse: the part itself, or the nearest one around it.
---@param skeleton p3l.Skeleton
---@param at p3l.Address
---@return p3l.Skeleton
function reshape.unwrap(skeleton, at)
    local part = enclosing(find(skeleton, at), WRAPPERS, "%s is in no farm or fuse")
    return graft(part, part.shape.parts[1])
end

local function common_pipe(first, last)
    local a, b = first, last
    while a.parent ~= b.parent do
        if a.depth >= b.depth then
            a = a.parent
        else
            b = b.parent
        end
    end
    if a == b or a.parent.shape.pattern ~= "pipe" then
        refuse(
            "%s and %s are not in different stages of one pipe",
            tostring(first.skeleton),
            tostring(last.skeleton)
        )
    end
    return a.parent, math.min(a.slot, b.slot), math.max(a.slot, b.slot)
end

---Runs a part, or the stages of a pipe from `at` to `last`, in one process. Of a farm, fuses the
---body.
---@param skeleton p3l.Skeleton
---@param at p3l.Address
---@param last? p3l.Address
---@return p3l.Skeleton
function reshape.fuse(skeleton, at, last)
    local part, other = find(skeleton, at, last)
    if other then
        local pipe, from, to = common_pipe(part, other)
        local stages, fused = pipe.shape.parts, {}
        for _ = from, to do
            fused[#fused + 1] = table.remove(stages, from)
        end
        table.insert(stages, from, p3l.fuse(parts.chain(fused)))
        return graft(pipe, parts.chain(stages))
    elseif part.shape.pattern == "farm" then
        return reshape.fuse(skeleton, part.number + 1)
    end
    return graft(part, p3l.fuse(part.skeleton))
end

---A drawing of the process graph.
---@param skeleton p3l.Skeleton
---@param format? "text"|"dot"
---@return string
function reshape.graph(skeleton, format)
    find(skeleton)
    format =
        arguments.check("graph", "the format", format or "text", arguments.one_of("text", "dot"))
    return require("p3l.graph")[format](parts.stages(skeleton))
end

return reshape
