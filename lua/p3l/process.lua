-- Processes and channels. See docs/processes.md.
local arguments = require("p3l.arguments")
local core = require("p3l.core")
local endpoints = require("p3l.endpoints")
local feeds = require("p3l.feeds")
local readers = require("p3l.readers")
local settings = require("p3l.settings")

local LONGEST_RANGE_SENT_WHOLE = 4096
local SEEDS = 2 ^ 31 - 1 -- a prime, small enough for any Lua to multiply exactly

local process = {}

---@class p3l.Writer
---@field send fun(self: p3l.Writer, x: any, seconds?: number): true?, "closed"|"timeout"|nil
---@field close fun(self: p3l.Writer)

---@class p3l.ProcessOptions
---@field on? integer a node, from 1
---@field window? integer the most items unread in its input, and in its output
---@field observe? string the label of its counts
---@field sequential? boolean

---@alias p3l.Process fun(source?: p3l.Source, opts?: p3l.ProcessOptions): p3l.Reader

local capacity = arguments.whole(1, 2 ^ 53)
local rules = {
    on = arguments.degree,
    window = capacity,
    observe = arguments.text,
    sequential = arguments.boolean,
}

local started = 0 -- by this program or process

--- The kernel of every process.
---@param order {code: string, observe: string?, settings: p3l.Settings}
---@return true
function process.serve(order)
    local input, output = core.enter(order.settings.workers)
    settings.current, settings.in_process, started = order.settings, true, 0
    feeds.reset()
    assert(require("p3l").seq) -- a worker loads the methods of skeletons only on demand
    if order.observe then
        core.count(input, "taken:" .. order.observe)
        core.count(output, "produced:" .. order.observe)
    end
    core.restore(order.code)(input, output)
    return true
end

local server = {}

---@return string
local function server_code()
    if server.path ~= package.path then
        server = { path = package.path, code = core.capture(process.serve) }
    end
    return server.code
end

-- Each process has a random stream of its own, fixed by the seed and the order of the starts.
---@return integer?
local function next_seed()
    local seed = settings.current.seed
    started = started + 1
    return seed and math.floor((seed % SEEDS * 48271 + started) % SEEDS) or nil
end

---@param kind string
---@param source any
---@return boolean
local function is_at_hand(kind, source)
    return kind == "list"
        or kind == "array"
        or kind == "range" and source[LONGEST_RANGE_SENT_WHOLE + 1] == nil
end

---@param vector p3l.Vector
---@param writer p3l.Writer
local function send_all(vector, writer)
    feeds.guard(writer, function()
        for i = 1, #vector do
            writer:send(vector[i])
        end
    end)
    writer:close()
end

---@param f function
---@param source p3l.Source
---@param opts p3l.ProcessOptions
---@return p3l.Reader
local function start(f, source, opts)
    local code, label, shared_arrays = core.capture(f)
    local whole = not opts.window and is_at_hand(endpoints.source(source))
    local input = not whole and readers.reader(source) or nil
    local sequential, seed = opts.sequential, next_seed()
    if sequential == nil then
        sequential = settings.current.sequential or false
    end
    local inherited = { sequential = sequential, seed = seed, workers = settings.current.workers }
    local output, writer = core.spawn({
        code = server_code(),
        label = label,
        argument = { code = code, observe = opts.observe, settings = inherited },
        on = opts.on,
        sequential = sequential,
        seed = seed,
        input = whole and #source or opts.window,
        output = opts.window,
        splice = not opts.window and not opts.observe and input,
        shared_arrays = shared_arrays, -- which the process keeps once it has started
    })
    if opts.observe then
        core.count(writer, "sent:" .. opts.observe)
        core.count(output, "consumed:" .. opts.observe)
    end
    local feed = input and writer and feeds.between(input, writer, sequential)
    core.keep(output, {
        name = "the process " .. label,
        on_close = input and function()
            if feed then
                feed.move = nil
                writer:close()
            end
            input:close()
        end,
    })
    if feed then
        core.pump()
    elseif whole then
        send_all(source --[[@as p3l.Vector]], writer)
    end
    return output
end

--- A process abstraction. Each call of it starts `f(input, output)`, with copies of what `f` refers
--- to at that moment, and returns the reader of `output`.
---@param f fun(input: p3l.Reader, output: p3l.Writer)
---@return p3l.Process
function process.new(f)
    arguments.check("process", "the body", f, arguments.callback)
    return function(source, opts)
        return process.start(f, source, opts)
    end
end

--- What an abstraction calls. As a member of a module, it travels by name.
---@param f function
---@param source? p3l.Source
---@param opts? p3l.ProcessOptions
---@return p3l.Reader
function process.start(f, source, opts)
    if source == nil then
        source = {}
    end
    return start(f, source, arguments.options("process", opts, rules))
end

--- A channel whose writers may each have `limit` items unread, or by default about 4 MiB.
---@param limit? integer
---@return p3l.Reader
---@return p3l.Writer
function process.channel(limit)
    if limit ~= nil then
        arguments.check("channel", "the capacity", limit, capacity)
    end
    local caller = debug.getinfo(2, "Sl")
    local name = caller
            and caller.currentline > 0
            and ("the channel made at %s:%d"):format(caller.short_src, caller.currentline)
        or "a channel"
    local reader, writer = core.channel(limit, name, settings.current.sequential)
    return core.keep(reader, { name = name }), writer
end

--- Which processing element this is; the main program is on the first.
---@return integer
function process.node()
    return (core.place())
end

--- How many processing elements there are.
---@return integer
function process.nodes()
    return (select(2, core.place()))
end

return process
