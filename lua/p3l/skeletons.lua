-- The constructors of skeletons. The engine checks nestings and types; this checks arguments.
local arguments = require("p3l.arguments")
local core = require("p3l.core")

local check, no_more = arguments.check, arguments.no_more

local skeletons = {}

---@alias p3l.Body p3l.Skeleton|string|function a skeleton, or a kernel that stands for `seq` of it

---@class p3l.FarmOptions
---@field ordered? boolean
---@field schedule? "dynamic"|"static"
---@field batch? integer
---@field fresh? boolean

---@class p3l.StencilOptions
---@field shape integer[]
---@field radius? integer
---@field border? "keep"|"clamp"|"wrap"|"zero"
---@field workers? integer

---@class p3l.FddcOptions
---@field atomic p3l.Body
---@field solve p3l.Body
---@field split p3l.Body
---@field join p3l.Body
---@field degree? integer
---@field workers? integer

---@class p3l.Shape: p3l.FarmOptions
---@field pattern string
---@field parts? p3l.Body[]
---@field workers? integer
---@field init? any
---@field degree? integer
---@field shape? integer[]
---@field radius? integer
---@field border? string
---@field name? string of a seq
---@field form? string of the seq of a C kernel
---@field params? table for a seq made by name
---@field skeleton? p3l.Skeleton a seq itself

local kernel = {
    wanted = "a kernel's name or a function",
    test = function(value)
        return type(value) == "function" or arguments.text.test(value)
    end,
}

local stage = {
    wanted = "a skeleton, a kernel's name or a function",
    test = function(value)
        return core.is_skeleton(value) or kernel.test(value)
    end,
}

local degree, positive = arguments.degree, arguments.whole(1)
local reduction_settings = { workers = degree, init = arguments.any }
local fddc_settings = { workers = degree, degree = positive }
local farm_options = {
    ordered = arguments.boolean,
    schedule = arguments.one_of("dynamic", "static"),
    batch = positive,
    fresh = arguments.boolean,
}
local stencil_options = {
    shape = arguments.list_of(positive, "a list of one to three positive sizes", 1, 3),
    radius = arguments.whole(0, 2 ^ 31 - 1),
    border = arguments.one_of("keep", "clamp", "wrap", "zero"),
    workers = degree,
}

---@param rules table<string, p3l.Rule>
---@param more table<string, p3l.Rule>
---@return table<string, p3l.Rule>
local function extended(rules, more)
    for name, rule in pairs(rules) do
        more[name] = rule
    end
    return more
end

-- For each pattern, the names of its parts (a pipe has any number) and the rules for its settings.
local patterns = {
    pipe = { settings = {} },
    farm = { parts = { "the body" }, settings = extended(farm_options, { workers = degree }) },
    fuse = { parts = { "the body" }, settings = {} },
    filter = { parts = { "the predicate" }, settings = {} },
    flatmap = { parts = { "the kernel" }, settings = {} },
    scan = { parts = { "the kernel" }, settings = { init = arguments.any }, required = "init" },
    reduce = { parts = { "the operator" }, settings = reduction_settings },
    mapvector = { parts = { "the body" }, settings = { workers = degree } },
    reducevector = { parts = { "the operator" }, settings = reduction_settings },
    loop = { parts = { "the condition", "the body" }, settings = {} },
    fddc = { parts = { "atomic", "solve", "split", "join" }, settings = fddc_settings },
    stencil = { parts = { "the kernel" }, settings = stencil_options, required = "shape" },
}

local fddc_options =
    extended(fddc_settings, { atomic = stage, solve = stage, split = stage, join = stage })

--- `k(x)`, or `k(x, params)`.
---@param k string|function
---@param params? table
---@param ... nil
---@return p3l.Skeleton
function skeletons.seq(k, params, ...)
    no_more("seq", ...)
    if params ~= nil then
        check("seq", "params", params, arguments.table)
    end
    return core.seq(check("seq", "the kernel", k, kernel), params)
end

--- The skeleton that an argument stands for.
---@param caller string
---@param name string
---@param value p3l.Body
---@return p3l.Skeleton
function skeletons.of(caller, name, value)
    check(caller, name, value, stage)
    return core.is_skeleton(value) and value --[[@as p3l.Skeleton]] or core.seq(value)
end

---@param name string
---@param parts p3l.Body[]
---@param count integer
---@param settings? table
---@return p3l.Skeleton
local function build(name, parts, count, settings)
    local pattern = patterns[name]
    if settings and settings.workers ~= nil then
        check(name, "the degree", settings.workers, degree)
    end
    local shape = arguments.options(name, settings, pattern.settings)
    if pattern.required then
        check(name, pattern.required, shape[pattern.required], pattern.settings[pattern.required])
    end
    shape.pattern, shape.parts = name, {}
    for i = 1, math.max(count, 1) do
        local part_name = pattern.parts and pattern.parts[i] or "stage " .. i
        shape.parts[i] = skeletons.of(name, part_name, parts[i])
    end
    if name == "stencil" then
        shape.radius = shape.radius or 1
    end
    return core.compose(shape)
end

--- The skeleton that a table like that of `s:shape()` describes.
---@param shape p3l.Shape
---@return p3l.Skeleton
function skeletons.compose(shape)
    local name = check("compose", "the shape", shape, arguments.table).pattern
    if name == "seq" then
        return shape.skeleton and skeletons.of("compose", "skeleton", shape.skeleton)
            or skeletons.seq(shape.name, shape.params)
    elseif not patterns[name] then
        arguments.refuse("compose: unknown pattern %s", core.preview(name))
    end
    local parts = check("compose", "parts", shape.parts or {}, arguments.table)
    local names = patterns[name].parts
    if names and #parts ~= #names then
        arguments.refuse("compose: a %s has %d parts, not %d", name, #names, #parts)
    end
    local settings = {}
    for key, value in pairs(shape) do
        settings[key] = value
    end
    settings.pattern, settings.parts = nil, nil
    return build(name, parts, #parts, settings)
end

--- Each stage on the results of the one before, all running at once.
---@param ... p3l.Body
---@return p3l.Skeleton
function skeletons.pipe(...)
    return build("pipe", { ... }, select("#", ...))
end

--- `s(x)` on `n` replicas.
---@param s p3l.Body
---@param n? integer|p3l.FarmOptions
---@param opts? p3l.FarmOptions
---@param ... nil
---@return p3l.Skeleton
function skeletons.farm(s, n, opts, ...)
    no_more("farm", ...)
    if type(n) == "table" and opts == nil then
        n, opts = nil, n
    end
    local settings = arguments.options("farm", opts, farm_options)
    settings.workers = n
    return build("farm", { s }, 1, settings)
end

--- `s`, all of it in one process.
---@param s p3l.Body
---@param ... nil
---@return p3l.Skeleton
function skeletons.fuse(s, ...)
    no_more("fuse", ...)
    return build("fuse", { s }, 1)
end

--- The items for which `k(x)` is true.
---@param k p3l.Body
---@param ... nil
---@return p3l.Skeleton
function skeletons.filter(k, ...)
    no_more("filter", ...)
    return build("filter", { k }, 1)
end

--- Each element of the vector `k(x)`.
---@param k p3l.Body
---@param ... nil
---@return p3l.Skeleton
function skeletons.flatmap(k, ...)
    no_more("flatmap", ...)
    return build("flatmap", { k }, 1)
end

--- `state, y = k(state, x)` for each item in order, yielding `y`.
---@param k p3l.Body
---@param init any
---@param ... nil
---@return p3l.Skeleton
function skeletons.scan(k, init, ...)
    no_more("scan", ...)
    return build("scan", { k }, 1, { init = init })
end

--- All the items of the stream, combined by an associative operator.
---@param op p3l.Body
---@param init? any
---@param ... nil
---@return p3l.Skeleton
function skeletons.reduce(op, init, ...)
    no_more("reduce", ...)
    return build("reduce", { op }, 1, { init = init })
end

--- The vector of `s(x[i])`.
---@param s p3l.Body
---@param n? integer
---@param ... nil
---@return p3l.Skeleton
function skeletons.mapvector(s, n, ...)
    no_more("mapvector", ...)
    return build("mapvector", { s }, 1, { workers = n })
end

--- The elements of the vector `x`, combined by an associative operator.
---@param op p3l.Body
---@param n? integer
---@param init? any
---@param ... nil
---@return p3l.Skeleton
function skeletons.reducevector(op, n, init, ...)
    no_more("reducevector", ...)
    return build("reducevector", { op }, 1, { workers = n, init = init })
end

--- `repeat x = s(x) until not cond(x)`.
---@param cond p3l.Body
---@param s p3l.Body
---@param ... nil
---@return p3l.Skeleton
function skeletons.loop(cond, s, ...)
    no_more("loop", ...)
    return build("loop", { cond, s }, 2)
end

--- Divide and conquer.
---@param opts p3l.FddcOptions
---@param ... nil
---@return p3l.Skeleton
function skeletons.fddc(opts, ...)
    no_more("fddc", ...)
    local given = arguments.options("fddc", opts, fddc_options)
    local parts = { given.atomic, given.solve, given.split, given.join }
    return build("fddc", parts, 4, { workers = given.workers, degree = given.degree })
end

--- Each cell of the packed grid `x` from its neighbourhood.
---@param k p3l.Body
---@param opts p3l.StencilOptions
---@param ... nil
---@return p3l.Skeleton
function skeletons.stencil(k, opts, ...)
    no_more("stencil", ...)
    return build("stencil", { k }, 1, arguments.options("stencil", opts, stencil_options))
end

return skeletons
