-- Running a skeleton: from a source, a sink and options to the plan that the binding starts.
local arguments = require("p3l.arguments")
local core = require("p3l.core")
local endpoints = require("p3l.endpoints")
local settings = require("p3l.settings")

local run = {}

---@class p3l.RunOptions
---@field sequential? boolean
---@field seed? integer
---@field window? integer the most items drawn and not yet consumed
---@field timeout? number seconds for one kernel call
---@field retries? integer
---@field on_error? fun(err: p3l.Error): any
---@field progress? boolean draw a bar if stderr is a terminal

--- How a tool watches a run. What a tap raises fails the run.
---@class p3l.Taps
---@field quiet? boolean hide the run from `on_start`, `on_end`, `p3l.stats` and the progress bar
---@field on_draw? fun(item: any) gets a copy of each item drawn from a function or a reader
---@field on_result? fun(item: any, err: any) each result, then nil and any error, unless cancelled

--- Stand-ins for a sink: the results as a list, or as a reader.
run.LIST, run.READER = {}, {}

--- What `explain` adds to the graph of a skeleton.
---@type table<p3l.Skeleton, string>
run.notes = setmetatable({}, { __mode = "k" })

local rules = {
    sequential = arguments.boolean,
    seed = arguments.integer,
    window = arguments.whole(1),
    timeout = arguments.seconds,
    retries = arguments.whole(0, 1000),
    on_error = arguments.callback,
    progress = arguments.boolean,
}

local Stats = {}

---@param stats p3l.Stats
---@return string
function Stats.__tostring(stats)
    return require("p3l.stats").format(stats)
end

---@param reader p3l.Reader
---@return p3l.Stats?
local function stats_of(reader)
    local stats = core.stats(reader)
    if stats then
        local local_only = stats.sequential or settings.current.workers
        stats.cpus = local_only and core.cpus() or core.workers()
        require("p3l.waste").reckon(stats)
        return setmetatable(stats, Stats)
    end
end

-- The latest run to start or end. One under way is held weakly, so that it can be collected.
local live, ended = setmetatable({}, { __mode = "v" }), nil

--- The last run's statistics, or nil before the first.
---@return p3l.Stats?
function run.stats()
    local reader = live.reader or ended
    return reader and stats_of(reader)
end

---@param skeleton p3l.Skeleton
---@param source p3l.Source
---@param sink any
---@param opts? p3l.RunOptions
---@return table plan see lua/binding/run.h
local function new_plan(skeleton, source, sink, opts)
    local plan, defaults = arguments.options("run", opts, rules), settings.current
    if plan.sequential == nil then
        plan.sequential = defaults.sequential
    end
    plan.skeleton, plan.seed, plan.spans = skeleton, plan.seed or defaults.seed, defaults.on_span
    plan.from, plan.source, plan.init_source = endpoints.source(source)
    if plan.from == "stream" then
        plan.from, plan.polled = "function", source
        function plan.source()
            return core.poll(source --[[@as p3l.Reader]])
        end
    end
    -- A lone kernel is called where the process is, unless it may have to be killed.
    if settings.in_process and not plan.sequential and not (opts and next(opts)) then
        plan.sequential = core.shape(skeleton).pattern == "seq"
    end
    if sink ~= run.LIST and sink ~= run.READER then
        plan.to, plan.sink, plan.init_sink, plan.finish = endpoints.sink(sink)
        plan.to = plan.to == "function" and "pull" or plan.to
    end
    return plan
end

---@param plan table
---@return string
local function explain_plan(plan)
    local text, note = core.explain(plan), run.notes[plan.skeleton]
    return note and text:gsub("\n*$", "\n", 1) .. note or text
end

---@param skeleton p3l.Skeleton
---@param source p3l.Source
---@param sink any
---@param opts? p3l.RunOptions
---@return string
function run.explain(skeleton, source, sink, opts)
    return explain_plan(new_plan(skeleton, source, sink, opts))
end

local function do_nothing() end

--- A reader that is the source also feeds the run while others are waited for, and ends with it.
---@param plan table
---@return p3l.Reader
local function launch(plan)
    local reader, on_end = core.start(plan), plan.on_end
    if plan.polled then
        plan.feed = require("p3l.feeds").into_run(reader)
        function plan.on_end(...)
            plan.polled:close()
            return on_end(...)
        end
    end
    return reader
end

---@param plan table
---@return p3l.Reader
local function start(plan)
    if plan.quiet then
        plan.tick, plan.on_end = do_nothing, do_nothing
        return launch(plan)
    end
    local on_start, on_end = settings.current.on_start, settings.current.on_end
    if on_start then
        on_start(plan.skeleton, function()
            return explain_plan(plan)
        end)
    end
    local bar = plan.progress and core.stderr_is_terminal() and require("p3l.progress").new()
    plan.tick = bar and function(reader)
        bar:draw(core.stats(reader))
    end or do_nothing
    function plan.on_end(finished, err)
        live.reader, ended = nil, finished
        if bar then
            bar:erase()
        end
        if on_end then
            on_end(assert(stats_of(finished)), err)
        end
    end
    local reader = launch(plan)
    live.reader = reader
    return reader
end

---@param plan table
---@return any result of a C sink
local function run_into_sink(plan)
    if plan.to == "pull" then
        core.drain(start(plan), plan.sink)
        return nil
    end
    return core.drain(start(plan), {})[1]
end

--- Every run goes through this field, so a tool can replace it to wrap them all.
---@param skeleton p3l.Skeleton
---@param source p3l.Source
---@param sink any a p3l.Sink, `run.LIST` or `run.READER`
---@param opts? p3l.RunOptions
---@param taps? p3l.Taps
---@return any ... the list, the reader, or what the sink's finaliser returns
function run.execute(skeleton, source, sink, opts, taps)
    local plan = new_plan(skeleton, source, sink, opts)
    if taps then
        plan.quiet, plan.on_draw, plan.on_result = taps.quiet, taps.on_draw, taps.on_result
    end
    if plan.init_source then
        plan.init_source()
    end
    if sink == run.READER then
        return start(plan)
    elseif sink == run.LIST then
        return core.drain(start(plan), {})
    end
    if plan.init_sink then
        plan.init_sink()
    end
    if not plan.finish then
        return run_into_sink(plan)
    end
    local succeeded, err = pcall(run_into_sink, plan)
    if succeeded then
        return plan.finish()
    end
    -- The run's error is the cause, so it wins over one from the finaliser.
    pcall(plan.finish, err)
    error(err, 0)
end

return run
