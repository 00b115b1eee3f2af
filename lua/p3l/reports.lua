-- What --explain, --stats, --profile and --trace tell about each run.
local p3l = require("p3l")
local text = require("p3l.text")

-- Each file keeps the longest runs of the program, so that it stays small.
local FILES = {
    { option = "profile", writer = "p3l.profile", runs = 4 },
    { option = "trace", writer = "p3l.trace", runs = 64 },
}

---@class p3l.RecordedRun: p3l.Stats
---@field began number seconds after the program did
---@field labels table<p3l.StageStats, string>

local function tell(message)
    io.stdout:flush()
    io.stderr:write((message:gsub("\n?$", "\n", 1)))
end

local function keep_longest(runs, run, limit)
    runs[#runs + 1] = run
    if #runs > limit then
        local shortest = 1
        for i, other in ipairs(runs) do
            shortest = other.elapsed < runs[shortest].elapsed and i or shortest
        end
        table.remove(runs, shortest)
    end
end

local function must(option, ok, message)
    return ok or error(("cannot write the %s: %s"):format(option, message), 0)
end

-- Tries each path before the program runs, but leaves what the file holds until the end.
local function wanted_files(options)
    local files = {}
    for _, kind in ipairs(FILES) do
        local path = options[kind.option]
        if path then
            must(kind.option, io.open(path, "ab")):close()
            files[#files + 1] = { kind = kind, path = path, runs = {} }
        end
    end
    return files
end

-- On another host, a batch's times are reckoned back from its arrival, so neighbours can overlap.
local function untangle(spans)
    for i = #spans - 1, 1, -1 do
        local span, later = spans[i], spans[i + 1]
        local excess = span["end"] - later.start
        if span.stage == later.stage and span.replica == later.replica and excess > 0 then
            span.start, span["end"] = math.max(span.start - excess, 0), later.start
        end
    end
end

local function write(file, title, total, samples)
    for _, run in ipairs(file.runs) do
        run.labels = require("p3l.parts").labels(run)
        untangle(run.spans)
    end
    local content = require(file.kind.writer)(title, file.runs, total, samples)
    local option = file.kind.option
    local stream = must(option, io.open(file.path, "wb"))
    must(option, stream:write(text.as_utf8(content)))
    must(option, stream:close())
end

---Starts watching runs.
---@param options table the command's
---@param title string
---@return fun() finish writes the files
return function(options, title)
    local files, total, origin = wanted_files(options), 0, p3l.clock()
    local stop_sampling = #files > 0 and require("p3l.waste").record(origin)
    p3l.configure({
        on_span = #files > 0 or nil,
        on_start = options.explain and function(_, explain)
            tell(explain())
        end,
        on_end = function(run)
            ---@cast run p3l.RecordedRun
            total = total + 1
            run.began = math.max(p3l.clock() - origin - run.elapsed, 0)
            for _, file in ipairs(files) do
                keep_longest(file.runs, run, file.kind.runs)
            end
            if options.stats then
                tell(tostring(run))
            end
        end,
    })
    return function()
        local observations = options.stats and p3l.observations()
        if observations and next(observations) then
            tell(tostring(observations))
        end
        local samples = stop_sampling and stop_sampling()
        for _, file in ipairs(files) do
            write(file, title, total, samples)
        end
    end
end
