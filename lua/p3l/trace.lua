-- --trace: Chrome's trace-event format, in which a run is a process and a worker is a thread.
local text = require("p3l.text")

local function microseconds(seconds)
    return math.floor(seconds * 1e6 + 0.5)
end

local function add_run(events, run, pid)
    local function add(event)
        event.pid = pid
        events[#events + 1] = event
    end
    local expression = text.clip(tostring(run.skeleton), 200)
    add({ ph = "M", name = "process_name", args = { name = expression } })

    local before, workers = {}, 0
    for i, stage in ipairs(run.stages) do
        before[i] = workers
        for replica = 1, #stage.replicas do
            workers = workers + 1
            local name = ("%s #%d"):format(run.labels[stage], replica)
            add({ ph = "M", name = "thread_name", tid = workers, args = { name = name } })
            add({
                ph = "M",
                name = "thread_sort_index",
                tid = workers,
                args = { sort_index = workers },
            })
        end
    end

    for _, span in ipairs(run.spans) do
        local from, to = microseconds(run.began + span.start), microseconds(run.began + span["end"])
        add({
            ph = "X",
            cat = "batch",
            name = run.labels[run.stages[span.stage]],
            ts = from,
            dur = to - from,
            tid = before[span.stage] + span.replica,
            args = { items = span.items, busy_us = microseconds(span.busy) },
        })
        add({
            ph = "C",
            name = "items",
            ts = to,
            tid = 0,
            args = { produced = span.produced, consumed = span.consumed },
        })
    end

    local wasted = {}
    for _, stage in ipairs(run.stages) do
        wasted[run.labels[stage]] = stage.wasted > 0 and stage.wasted or nil
    end
    if next(wasted) then
        local ts = microseconds(run.began + run.elapsed)
        add({ ph = "C", name = "wasted", ts = ts, tid = 0, args = wasted })
    end
end

---@param samples p3l.Sample[]
local function add_observations(events, samples, pid)
    events[#events + 1] = samples[1]
        and { ph = "M", name = "process_name", pid = pid, args = { name = "observations" } }
    for _, sample in ipairs(samples) do
        local ts = microseconds(sample.time)
        for label, counts in pairs(sample.counts) do
            events[#events + 1] =
                { ph = "C", name = label, ts = ts, pid = pid, tid = 0, args = counts }
        end
    end
end

---@param title string
---@param runs p3l.RecordedRun[]
---@param total integer how many runs there were
---@param samples p3l.Sample[]
---@return string json
return function(title, runs, total, samples)
    local events = {}
    for pid, run in ipairs(runs) do
        add_run(events, run, pid)
    end
    add_observations(events, samples, #runs + 1)
    return require("p3l.host").json({
        traceEvents = events,
        displayTimeUnit = "ms",
        otherData = { program = title, runs = total },
    }) .. "\n"
end
