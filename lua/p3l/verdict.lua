-- Names what held a run back, from its statistics. The rules are tried in order, and the first
-- that applies gives the verdict.
local core = require("p3l.core")
local parts = require("p3l.parts")
local text = require("p3l.text")

local MOSTLY = 0.5 -- of the run: a wait this long is a cause
local SATURATED = 0.7 -- of all CPU time: adding workers can gain little
local CROWDED = 0.15 -- of all CPU time: what computing workers get even on a busy machine
local DOMINANT = 0.8 -- of several stages' time: the others do not matter
local WAITING = 0.5 -- of busy time: a stage with less CPU time than this waits
local LEAST_WAIT_SECONDS = 2e-5 -- an item: less than any sleep or I/O takes
local TINY_SECONDS = 3e-7 -- an item: moving it between processes costs about as much
local SHORT_SECONDS = 0.005 -- a run: start-up hides everything else
local UNEVEN = 1.25 -- the busiest worker against the mean

-- The stages whose workers each take whole items. Those of the others share an item's parts.
local TAKES_ITEMS = { seq = true, fuse = true, filter = true, flatmap = true }

local verdict = {}

---Whether a stage does the program's work, rather than feed or drain it.
---@param stage table
---@return boolean
function verdict.is_work(stage)
    return stage.role ~= "source" and stage.role ~= "sink"
end

---The share of the run for which a stage's workers were busy.
---@param stage table
---@param stats table
---@return number
function verdict.load(stage, stats)
    local available = math.max(stage.started, 1) * stats.elapsed
    return available > 0 and math.min(stage.total.busy / available, 1) or 0
end

---Whether the workers together kept the CPUs busy.
---@param stats table
---@return boolean
function verdict.is_saturated(stats)
    local cpu = 0
    for _, stage in ipairs(stats.stages) do
        cpu = cpu + stage.total.cpu
    end
    return cpu >= SATURATED * stats.cpus * stats.elapsed
end

---Whether kernels spent most of their time asleep or in I/O. Being preempted looks the same, unless
---the items are very short.
---@param counts {busy: number, cpu: number, items: number}
---@return boolean
function verdict.waits(counts)
    return counts.cpu < WAITING * counts.busy
        and counts.busy - counts.cpu > LEAST_WAIT_SECONDS * counts.items
end

local function longest_replica(stage)
    local longest = 0
    for _, replica in ipairs(stage.replicas) do
        longest = math.max(longest, replica.busy)
    end
    return longest
end

---Charges each stage's starved time to whatever was busiest from the source to that stage, and its
---blocked time to the busiest from there to the sink.
---@param stats table
---@return {cause: string, seconds: number}[] # the largest first
function verdict.waiting(stats)
    local names, last = parts.labels(stats), #stats.stages + 1
    local chain = {
        [0] = { name = "the source", busy = stats.source_wait },
        [last] = { name = "the sink", busy = stats.sink_wait },
    }
    for i, stage in ipairs(stats.stages) do
        chain[i] = { name = names[stage], busy = longest_replica(stage) }
    end
    local totals, charges = {}, {}
    local function busiest(from, to)
        local name, most = nil, MOSTLY * stats.elapsed
        for i = from, to do
            if chain[i].busy > most then
                name, most = chain[i].name, chain[i].busy
            end
        end
        return name
    end
    -- A stage that has finished early is starved for as long as a later one lasts.
    local function charge(seconds, from, to)
        local cause = busiest(from, to) or busiest(0, last) or "starting and moving items"
        totals[cause] = (totals[cause] or 0) + seconds
    end
    for i, stage in ipairs(stats.stages) do
        charge(stage.total.starved, 0, i)
        charge(stage.total.blocked, i, last)
    end
    for cause, seconds in pairs(totals) do
        charges[#charges + 1] = seconds > 0 and { cause = cause, seconds = seconds } or nil
    end
    table.sort(charges, function(a, b)
        return a.seconds > b.seconds
    end)
    return charges
end

-- What the rules share. The critical stage is the one with the busiest single worker.
local function survey(stats)
    local run = { stats = stats, work = {}, workers = 0, longest = 0 }
    run.names = parts.labels(stats)
    for _, stage in ipairs(stats.stages) do
        if verdict.is_work(stage) then
            run.work[#run.work + 1] = stage
            run.workers = run.workers + stage.started
            local longest = longest_replica(stage)
            if longest > run.longest then
                run.critical, run.longest = stage, longest
            end
        else
            run[stage.role] = stage
        end
    end
    return run
end

local function item_cost(counts)
    return counts.busy / math.max(counts.items, 1)
end

local function share(run, seconds)
    return text.percent(seconds / run.stats.elapsed)
end

local rules = {}

local function rule(cause, judge)
    rules[#rules + 1] = { cause = cause, judge = judge }
end

rule("sequential", function(run)
    if run.stats.sequential then
        return "This run was sequential, in one process; run it in parallel to find its bottleneck."
    end
end)

rule("short", function(run)
    if not run.critical or run.stats.elapsed < SHORT_SECONDS then
        return "The run was too short to show a bottleneck; measure it on more input."
    end
end)

local function outside_wait(run, role)
    local stage = run[role]
    return math.max(run.stats[role .. "_wait"], stage and stage.total.busy or 0)
end

-- A source or sink is to blame only if it took longer than the busiest worker.
local function is_limit(run, role)
    local wait = outside_wait(run, role)
    return wait >= MOSTLY * run.stats.elapsed and wait > run.longest
end

rule("sink", function(run)
    if is_limit(run, "sink") and outside_wait(run, "sink") >= outside_wait(run, "source") then
        return (
            "The sink is the bottleneck: results waited for it for %s of the run, so more "
            .. "workers will not help; move its work into a stage, or reduce the results first."
        ):format(share(run, outside_wait(run, "sink")))
    end
end)

rule("source", function(run)
    if is_limit(run, "source") then
        return (
            "The source is the bottleneck: the workers waited for it for %s of the run, so "
            .. "more of them will not help; move its work into a stage, or draw larger items."
        ):format(share(run, outside_wait(run, "source")))
    end
end)

-- Workers that sleep or wait for I/O need no core.
rule("oversubscribed", function(run)
    local cpus, total = run.stats.cpus, run.critical.total
    local crowded_out = verdict.load(run.critical, run.stats) < MOSTLY
        and total.cpu >= CROWDED * cpus * run.stats.elapsed
    local computing = verdict.is_saturated(run.stats) or not verdict.waits(total) or crowded_out
    if run.workers > 2 * cpus and run.critical.started > cpus and computing then
        return (
            "There are more workers than cores: %s shared %s; lower the degree of %s from %d "
            .. "to %d."
        ):format(
            text.plural(run.workers, "worker"),
            text.plural(cpus, "CPU"),
            run.names[run.critical],
            run.critical.degree,
            cpus
        )
    end
end)

local function cpu_cost(stage)
    return stage.total.cpu / math.max(stage.total.items, 1)
end

local function is_tiny(stage)
    return stage
        and TAKES_ITEMS[stage.role]
        and cpu_cost(stage) < TINY_SECONDS
        and not verdict.waits(stage.total)
end

local function can_fuse(stage, following)
    return is_tiny(stage)
        and is_tiny(following)
        and (stage.role == "seq" or core.is_one_to_one(stage.skeleton))
end

rule("tiny", function(run)
    local count, cpu, all_cpu, largest, slowest = 0, 0, 0, 0, 0
    for i, stage in ipairs(run.work) do
        all_cpu = all_cpu + stage.total.cpu
        if can_fuse(stage, run.work[i + 1]) or can_fuse(run.work[i - 1], stage) then
            count, cpu = count + 1, cpu + stage.total.cpu
            largest, slowest =
                math.max(largest, stage.total.cpu), math.max(slowest, cpu_cost(stage))
        end
    end
    if cpu > MOSTLY * all_cpu and largest < DOMINANT * cpu and is_tiny(run.critical) then
        return (
            "The stages are too small: %d of them take at most %s an item, so the time goes "
            .. "to passing items between processes; fuse them, and farm the result."
        ):format(count, text.duration(slowest))
    end
end)

rule("overhead", function(run)
    if run.longest < MOSTLY * run.stats.elapsed and not verdict.is_saturated(run.stats) then
        return (
            "The busiest worker worked for only %s, so the time went to starting workers "
            .. "and moving items; try more input, fewer stages or automatic batches."
        ):format(text.duration(run.longest))
    end
end)

-- Equal items in ceil(items / degree) rounds, of which the last leaves workers idle.
rule("quantization", function(run)
    local stage = run.critical
    local items, degree = math.max(stage.total.items, 1), stage.degree
    local rounds = math.ceil(items / degree)
    local equal = run.longest <= UNEVEN * rounds * item_cost(stage.total)
    if TAKES_ITEMS[stage.role] and equal and rounds * degree >= UNEVEN * items then
        return (
            "There are too few items for the degree of %s: %s on %s leave %d idle in the last "
            .. "round; split the work into more items, or use a degree that divides their number."
        ):format(
            run.names[stage],
            text.plural(items, "item"),
            text.plural(degree, "worker"),
            rounds * degree - items
        )
    end
end)

rule("imbalance", function(run)
    local stage = run.critical
    local mean = stage.total.busy / math.max(stage.started, 1)
    if run.longest >= UNEVEN * mean then
        return (
            "The work of %s is uneven: its busiest worker took %s against a mean of %s; use "
            .. "the dynamic schedule with automatic batches, or split the largest items."
        ):format(run.names[stage], text.duration(run.longest), text.duration(mean))
    end
end)

local function heaviest(run)
    local found = run.critical
    for _, stage in ipairs(run.work) do
        found = stage.total.cpu > found.total.cpu and stage or found
    end
    return found
end

rule("cpus", function(run)
    local stage, cpus = heaviest(run), run.stats.cpus
    local spread = stage.started >= cpus or stage.total.cpu < SATURATED * run.stats.elapsed
    if spread and verdict.is_saturated(run.stats) then
        return (
            "The CPUs are the limit, and %s uses them most (%s an item); the shape is good, so "
            .. "only a faster kernel or more than %s will help."
        ):format(
            run.names[stage],
            text.duration(item_cost(stage.total)),
            text.plural(cpus, "CPU")
        )
    end
end)

local function advice_for(stage, cpus)
    if stage.role == "scan" then
        return "a scan has one worker, so move work out of it"
    elseif stage.role == "loop" then
        return "the turns of a loop follow each other, so farm the loop"
    elseif stage.degree == 1 and TAKES_ITEMS[stage.role] then
        return "wrap it in a farm"
    elseif verdict.waits(stage.total) then
        return "it is mostly off the CPU, so raise its degree, unless the machine is busy"
    end
    return stage.degree < cpus and "raise its degree"
        or "it has a worker for each CPU, so make it faster"
end

rule("stage", function(run)
    local stage = run.critical
    return ("The bottleneck is %s, busy for %s of the run on %s (%s an item); %s."):format(
        run.names[stage],
        text.percent(verdict.load(stage, run.stats)),
        text.plural(stage.started, "worker"),
        text.duration(item_cost(stage.total)),
        advice_for(stage, run.stats.cpus)
    )
end)

---@class p3l.Verdict
---@field cause string the name of the rule that applied
---@field sentence string

---@param stats table what p3l.stats() returns
---@return p3l.Verdict
function verdict.of(stats)
    local run = survey(stats)
    local found, sentence
    for _, candidate in ipairs(rules) do
        found, sentence = candidate, candidate.judge(run)
        if sentence then
            break
        end
    end
    return { cause = found.cause, sentence = sentence }
end

return verdict
