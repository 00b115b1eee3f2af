-- Structured parallel programming: skeletons, and the ways to run them. See docs/lua.md.
local arguments = require("p3l.arguments")
local core = require("p3l.core")
local endpoints = require("p3l.endpoints")
local process = require("p3l.process")
local readers = require("p3l.readers")
local run = require("p3l.run")
local settings = require("p3l.settings")
local skeletons = require("p3l.skeletons")

---@class p3l.Array: { [integer]: number }
---@field slice fun(self: p3l.Array, first: integer, last?: integer): p3l.Array
---@field bytes fun(self: p3l.Array): string
---@field type fun(self: p3l.Array): p3l.ElementType
---@field totable fun(self: p3l.Array): number[]
---@field ptr fun(self: p3l.Array): any an FFI pointer to the first element, on LuaJIT
---@operator len: integer

---@alias p3l.ElementType "u8"|"i32"|"i64"|"f32"|"f64"

---@class p3l.Range: { [integer]: integer }
---@field totable fun(self: p3l.Range): integer[]
---@operator len: integer

---@alias p3l.Vector any[]|p3l.Array|p3l.Range

---@class p3l.Reader
---@field recv fun(self: p3l.Reader, seconds?: number): any, "closed"|"timeout"|nil
---@field fd fun(self: p3l.Reader): integer
---@field close fun(self: p3l.Reader)
---@overload fun(): any

---@class p3l.Error
---@field kind string
---@field message string
---@field where? string the line that called the library
---@field stage? string
---@field item? integer
---@field value? any
---@field raised? any
---@field host? string
---@field signal? integer
---@field seed? integer
---@field traceback? string

---@class p3l.ReplicaStats
---@field items integer
---@field batches integer
---@field bytes integer
---@field busy number
---@field cpu number
---@field starved number
---@field blocked number
---@field retries integer

---@class p3l.StageStats
---@field name string
---@field role string
---@field skeleton? p3l.Skeleton
---@field degree integer
---@field started integer
---@field produced integer
---@field wasted integer items that it computed for results that were not taken
---@field total p3l.ReplicaStats
---@field replicas p3l.ReplicaStats[]

---@class p3l.Stats
---@field skeleton p3l.Skeleton
---@field cpus integer available, whatever the default degree
---@field seed integer
---@field sequential boolean
---@field elapsed number
---@field expected number
---@field drawn integer
---@field produced integer
---@field consumed integer
---@field taken? integer results that Lua has taken
---@field source_wait number
---@field sink_wait number
---@field stage_count integer
---@field stages p3l.StageStats[]
---@field spans? table[]

local p3l = {
    version = core.version, ---@type string

    seq = skeletons.seq,
    pipe = skeletons.pipe,
    farm = skeletons.farm,
    filter = skeletons.filter,
    flatmap = skeletons.flatmap,
    scan = skeletons.scan,
    reduce = skeletons.reduce,
    mapvector = skeletons.mapvector,
    reducevector = skeletons.reducevector,
    loop = skeletons.loop,
    fddc = skeletons.fddc,
    stencil = skeletons.stencil,
    fuse = skeletons.fuse,
    compose = skeletons.compose,

    lines = endpoints.lines,
    blocks = endpoints.blocks,
    write = endpoints.write,

    process = process.new,
    channel = process.channel,
    node = process.node,
    nodes = process.nodes,
    reader = readers.reader,
    merge = readers.merge,
    observe = readers.observe,
    observations = readers.observations,

    configure = settings.configure,
    load = settings.load,
    kernels = settings.kernels,
    build = settings.build,
    stats = run.stats,

    ---@type fun(type: p3l.ElementType, contents: integer|string|p3l.Vector): p3l.Array
    array = core.array,
    ---@type fun(array: p3l.Array): p3l.Array
    share = core.share,
    ---@type fun(first: integer, last: number, step?: integer): p3l.Range
    range = core.range,
    ---@type fun(): integer
    workers = core.workers,
    ---@type fun(): number
    clock = core.clock,
    ---@type fun(seconds: number)
    sleep = core.sleep,
    ---@type fun(): integer
    pid = core.pid,
}

--- The names that the command makes global, besides `p3l`.
p3l.globals = {
    "seq", "pipe", "farm", "filter", "flatmap", "scan", "reduce",
    "mapvector", "reducevector", "loop", "fddc", "stencil", "startstop", "pardo",
}

---@class p3l.Skeleton
---@operator concat(p3l.Skeleton): p3l.Skeleton
---@overload fun(x: any, opts?: p3l.RunOptions): any
local Skeleton = {}

--- The list of results.
---@param source p3l.Source
---@param opts? p3l.RunOptions
---@return any[]
function Skeleton:run(source, opts)
    return run.execute(self, source, run.LIST, opts)
end

--- A reader of the results. It is also the fourth result, which a `for` loop of Lua 5.4 closes.
---@param source p3l.Source
---@param opts? p3l.RunOptions
---@return p3l.Reader, nil, nil, p3l.Reader
function Skeleton:stream(source, opts)
    local reader = run.execute(self, source, run.READER, opts)
    return reader, nil, nil, reader
end

local function some_source() end

--- The process graph as text.
---@param opts? p3l.RunOptions
---@return string
function Skeleton:explain(opts)
    return run.explain(self, some_source, run.READER, opts)
end

--- What the skeleton was composed from, as `p3l.compose` takes it.
---@return p3l.Shape
function Skeleton:shape()
    return core.shape(self)
end

--- An equal skeleton whose `explain` ends with `text`.
---@param text string
---@return p3l.Skeleton
function Skeleton:annotate(text)
    local alias = core.alias(self)
    run.notes[alias] = arguments.check("annotate", "the note", text, arguments.text)
    return alias
end

core.Skeleton.__methods = Skeleton -- for completion

function core.Skeleton.__index(_, name)
    return Skeleton[name] or require("p3l.reshape")[name]
end

function core.Skeleton.__call(skeleton, x, opts)
    if not core.is_one_to_one(skeleton) then
        arguments.refuse(
            "%s is not one-to-one, so it cannot be called on an item: use :run",
            tostring(skeleton)
        )
    end
    if x == nil then
        arguments.refuse("%s was called with nil, which is not an item", tostring(skeleton))
    end
    return run.execute(skeleton, { x }, run.LIST, opts)[1]
end

function core.Skeleton.__concat(first, second)
    if not (core.is_skeleton(first) and core.is_skeleton(second)) then
        local other = core.is_skeleton(first) and second or first
        arguments.refuse(
            "`..` joins only skeletons, not %s: write seq(k) for a kernel, use pipe(a, b), "
                .. "or tostring(s) for text",
            core.preview(other)
        )
    end
    return skeletons.pipe(first, second)
end

---@class p3l.Program
---@field source p3l.Source
---@field sink p3l.Sink
---@field skeleton p3l.Skeleton
local Program = {}
Program.__index = Program

---@return string
function Program:__tostring()
    local source, sink = endpoints.describe(self.source), endpoints.describe(self.sink)
    return ("startstop(%s, %s, %s)"):format(source, sink, tostring(self.skeleton))
end

--- The process graph as text, with the source and the sink.
---@param opts? p3l.RunOptions
---@return string
function Program:explain(opts)
    return run.explain(self.skeleton, self.source, self.sink, opts)
end

--- A whole program, for `pardo`.
---@param source p3l.Source
---@param sink p3l.Sink
---@param s p3l.Body
---@return p3l.Program
function p3l.startstop(source, sink, s)
    -- A kernel's name is looked up now, like every other.
    local source_kind, source_kernel = endpoints.source(source)
    local sink_kind, sink_kernel = endpoints.sink(sink)
    return setmetatable({
        source = source_kind == "kernel" and source_kernel or source,
        sink = sink_kind == "kernel" and sink_kernel or sink,
        skeleton = skeletons.of("startstop", "the third argument", s),
    }, Program)
end

--- Runs a program to its end, and returns what the sink's finaliser returns.
---@param program p3l.Program|fun(): p3l.Program
---@param opts? p3l.RunOptions
---@return any ...
function p3l.pardo(program, opts)
    if type(program) == "function" then
        program = program()
    end
    if getmetatable(program) ~= Program then
        arguments.refuse("pardo takes a startstop(source, sink, s), not %s", core.preview(program))
    end
    return run.execute(program.skeleton, program.source, program.sink, opts)
end

local vector = {
    wanted = "a list, a packed array or a range",
    test = function(value)
        local name = getmetatable(value)
        return name == "p3l.array" or name == "p3l.range" or core.is_list(value)
    end,
}

--- The list of `task(inputs[i])`, in parallel. A task may call it again.
---@param task p3l.Body
---@param inputs p3l.Vector
---@param opts? p3l.RunOptions only outside a kernel
---@return any[]
function p3l.maptask(task, inputs, opts)
    local tasks = skeletons.mapvector(skeletons.of("maptask", "the task", task))
    local results = tasks(arguments.check("maptask", "the inputs", inputs, vector), opts)
    return type(results) == "userdata" and results:totable() or results
end

local on_demand = { optimize = "p3l.optimize", compare = "p3l.compare" }

return setmetatable(p3l, {
    __index = function(_, name)
        return on_demand[name] and (require(on_demand[name]))
    end,
})
