-- --check. Each run goes ahead as written while its items and results are recorded. It is then
-- replayed from that record in the other mode, so sources, sinks and on_error act only once.
local bits = require("p3l.bits")
local core = require("p3l.core")
local endpoints = require("p3l.endpoints")
local p3l = require("p3l")
local parts = require("p3l.parts")
local run = require("p3l.run")
local settings = require("p3l.settings")
local text = require("p3l.text")

local QUIET = { quiet = true }
local ENGINE_SOURCES = { lines = true, blocks = true, kernel = true }
-- A replay would crash this process, or might never end.
local UNREPEATABLE = { crash = "a kernel crashed", timeout = "a kernel timed out" }
-- The errors that a kernel causes. The others come from outside the promise.
local OF_KERNELS = { kernel = true, type = true }

local execute = run.execute

---@class p3l.Record
---@field skeleton p3l.Skeleton
---@field options table
---@field input any a source that gives the same items again
---@field results any[]
---@field errors table[] those given to on_error
---@field stand_ins table<integer, any[]> what on_error returned, by item, each in a list
---@field complete? boolean the run went on to its own end
---@field failure? table
---@field unrepeatable? string

local function copy_with(options, changes)
    local copy = {}
    for _, fields in ipairs({ options or {}, changes }) do
        for name, value in pairs(fields) do
            copy[name] = value
        end
    end
    return copy
end

-- What the promise says of an error. Addresses differ between processes.
local function essence(err)
    return err
        and ("%s error in %s on item %s: %s"):format(
            tostring(err.kind),
            tostring(err.stage),
            tostring(err.item),
            (tostring(err.message):gsub(": 0x%x+", ""))
        )
end

-- Replaying

local function replay(record)
    local again = { results = {}, errors = {} }
    local options = copy_with(record.options, { sequential = not record.options.sequential })
    options.on_error = options.on_error
        and function(err)
            again.errors[#again.errors + 1] = essence(err)
            return (table.remove(record.stand_ins[err.item or 0] or {}, 1) or {})[1]
        end
    local reader = execute(record.skeleton, record.input, run.READER, options, QUIET)
    local ok, problem = pcall(function()
        -- One result too many is enough to show a difference, and the source may be endless.
        for i = 1, #record.results + (record.complete and 1 or 0) do
            again.results[i] = reader:recv()
        end
    end)
    reader:close()
    again.failure = problem
    if not ok and (not core.is_error(problem) or again.failure.kind == "interrupt") then
        error(problem, 0)
    end
    return again
end

local function first_difference(record, again)
    local any_order = parts.is_unordered(record.skeleton)
    local failure, other = essence(record.failure), essence(again.failure)
    local difference = bits.list_difference(record.results, again.results, any_order)
    local shared = math.min(#record.results, #again.results)
    if failure ~= other and (not difference or difference.position == shared + 1) then
        local function outcome(err, results)
            return results[shared + 1] == nil and err or bits.show(results[shared + 1])
        end
        return {
            place = "result " .. shared + 1,
            first = outcome(failure, record.results),
            second = outcome(other, again.results),
        }
    elseif not difference and record.complete then
        difference = bits.list_difference(record.errors, again.errors, any_order)
        return difference and copy_with(difference, { place = "the errors given to on_error" })
    end
    return difference
end

local function describe(record, difference)
    local modes = { "parallel:  ", "sequential:" }
    local first = record.options.sequential and 2 or 1
    return table.concat({
        "the two modes differ at " .. difference.place,
        ("  %s %s"):format(modes[first], difference.first),
        ("  %s %s"):format(modes[3 - first], difference.second),
        "  program:    " .. text.clip(tostring(record.skeleton), 200),
    }, "\n")
end

-- Recording

local function draw_seed()
    return (math.floor(p3l.clock() * 1e9) + p3l.pid()) % 0x7fffffff
end

local function new_record(skeleton, opts)
    local record = { skeleton = skeleton, results = {}, errors = {}, stand_ins = {} }
    local defaults = settings.current
    local options = copy_with(
        { sequential = defaults.sequential, seed = defaults.seed or draw_seed() },
        opts or {}
    )
    local on_error = options.on_error
    options.on_error = type(on_error) == "function"
            and function(err)
                local item = err.item or 0
                record.unrepeatable = record.unrepeatable or UNREPEATABLE[err.kind]
                record.errors[#record.errors + 1] = essence(err)
                local stand_in = on_error(err)
                record.stand_ins[item] = record.stand_ins[item] or {}
                table.insert(record.stand_ins[item], { bits.copy(stand_in) })
                return stand_in
            end
        or on_error
    record.options = options
    return record
end

-- A run that only carries items, for a source or a sink that the engine would keep to itself.
local function carry(source, sink)
    return execute(parts.identity(), source, sink, { sequential = false }, QUIET)
end

---Checks every later run.
---@return fun(stopped: boolean) finish checks the runs left early, and raises if any run differed
return function()
    local pending, agreed, differed = {}, 0, 0

    local function judge(record)
        for i = #pending, 1, -1 do
            if pending[i] == record then
                table.remove(pending, i)
                break
            end
        end
        local whole = record.complete and not record.failure
        local obstacle = record.unrepeatable
            or not whole
                and parts.is_unordered(record.skeleton)
                and "it is unordered and was cut short"
        if obstacle then
            io.stderr:write(
                ("p3l: --check skipped %s: %s\n"):format(tostring(record.skeleton), obstacle)
            )
            return
        end
        local difference = first_difference(record, replay(record))
        if difference then
            differed = differed + 1
            error(core.error({
                kind = "check",
                message = describe(record, difference),
                seed = record.options.seed,
            }))
        end
        agreed = agreed + 1
    end

    local function taps_of(record)
        return {
            on_draw = function(item)
                record.input[#record.input + 1] = item
            end,
            on_result = function(result, err)
                if result ~= nil then
                    record.results[#record.results + 1] = result
                    return
                end
                local kind = core.is_error(err) and err.kind
                record.failure = OF_KERNELS[kind] and err.stage and err or nil
                record.complete = err == nil or record.failure ~= nil
                record.unrepeatable = record.unrepeatable or UNREPEATABLE[kind]
                judge(record)
            end,
        }
    end

    ---@diagnostic disable-next-line: duplicate-set-field
    function run.execute(skeleton, source, sink, opts)
        if opts ~= nil and type(opts) ~= "table" then
            return execute(skeleton, source, sink, opts) -- to be refused
        end
        local record, source_kind = new_record(skeleton, opts), endpoints.source(source)
        local direct = sink == run.LIST or sink == run.READER or endpoints.sink(sink) == "function"
        record.input = parts.REPEATABLE[source_kind] and bits.copy(source) or {}
        source = ENGINE_SOURCES[source_kind] and carry(source, run.READER) or source
        pending[#pending + 1] = record
        if direct then
            return execute(skeleton, source, sink, record.options, taps_of(record))
        end
        return carry(execute(skeleton, source, run.READER, record.options, taps_of(record)), sink)
    end

    return function(stopped)
        if stopped then
            return
        end
        while pending[1] do
            if pending[1].results[1] == nil then
                table.remove(pending, 1)
            else
                judge(pending[1])
            end
        end
        if differed > 0 then
            error(("--check: the two modes differ in %s"):format(text.plural(differed, "run")), 0)
        end
        io.stderr:write(
            ("p3l: --check: the two modes agree in %s\n"):format(text.plural(agreed, "run"))
        )
    end
end
