-- p3l.optimize. Its laws, for stateless f and g, are
--
--     farm(f, n) = f        f .. g = fuse(f .. g)
--
-- so any nesting of pipes and farms is a chain of stages, and each stretch of that chain is one
-- farm of one fused body. Kernels keep their order from left to right, and so their random streams.
local arguments = require("p3l.arguments")
local p3l = require("p3l")
local parts = require("p3l.parts")
local text = require("p3l.text")
local verdict = require("p3l.verdict")

local HEADROOM = 2 -- over a stage's mean need: an idle worker costs little, a missing one much
local MAX_WAITERS_PER_CPU = 32 -- unless the program asked for more
local START_SECONDS = 0.001 -- to give one more worker its role

local TRANSPARENT =
    { pipe = true, farm = true, fuse = true, seq = true, filter = true, flatmap = true }

-- Measurements

-- A kernel's key is its name and its occurrence, which no reshaping changes.
local function key_maker()
    local seen = {}
    return function(name)
        seen[name] = (seen[name] or 0) + 1
        return seen[name] .. " " .. name
    end
end

-- The time of each kernel, by key. Those of one stage share its time equally.
local function kernel_costs(stats)
    local costs, next_key = {}, key_maker()
    -- With every CPU taken, a worker's time off the CPU says nothing about its kernel.
    local saturated = verdict.is_saturated(stats)
    for _, stage in ipairs(stats.stages) do
        local names = verdict.is_work(stage) and parts.kernels(stage.skeleton) or {}
        local total = stage.total
        for _, name in ipairs(names) do
            costs[next_key(name)] = {
                busy = (saturated and total.cpu or total.busy) / #names,
                cpu = total.cpu / #names,
                items = total.items,
            }
        end
    end
    return costs
end

-- Gives each group its `cost`. Returns false if the statistics are of another program.
local function attach_costs(groups, stats)
    local costs, next_key = kernel_costs(stats), key_maker()
    for _, group in ipairs(groups) do
        group.cost = { busy = 0, cpu = 0, items = 0 }
        for _, name in ipairs(parts.kernels(parts.chain(group.stages))) do
            local cost = costs[next_key(name)]
            if not cost then
                return false
            end
            group.cost.busy = group.cost.busy + cost.busy
            group.cost.cpu = group.cost.cpu + cost.cpu
            group.cost.items = math.max(group.cost.items, cost.items)
        end
    end
    return true
end

-- The time that no choice of degrees can beat.
local function least_time(groups, stats)
    local cpu, least = 0, 0
    for _, group in ipairs(groups) do
        cpu = cpu + group.cost.cpu
        if group.kept and not parts.HAS_DEGREE[group.kept.pattern] then
            least = math.max(least, group.cost.busy)
        end
    end
    local cause = verdict.of(stats).cause
    if cause == "source" or cause == "sink" then
        return stats.elapsed, cause
    end
    return math.max(least, cpu / p3l.workers(), 1e-9)
end

-- Grouping

local function is_fusible(skeleton)
    for _, part in ipairs(parts.list(skeleton)) do
        if not TRANSPARENT[part.shape.pattern] or part.shape.fresh then
            return false
        end
    end
    return true
end

-- Cuts a skeleton into groups: stretches that can be fused, and stages that are `kept` whole.
local function cut(skeleton)
    local groups, open = {}, nil

    local function add(stage, farms)
        if not open then
            open = { stages = {}, farms = {}, written = 1 }
            groups[#groups + 1] = open
        end
        open.stages[#open.stages + 1] = stage
        local degree = 1
        for _, farm in ipairs(farms) do
            degree = degree * (farm.workers or p3l.workers())
            open.farms[farm] = true
            open.nested = open.nested or #farms > 1
            open.unordered = open.unordered or farms[1].ordered == false
            open.rigid = open.rigid or farm.schedule == "static" or farm.batch ~= nil
        end
        open.written = math.max(open.written, degree)
    end

    local function visit(part, farms)
        local shape = part:shape()
        local pattern = shape.pattern
        if pattern == "pipe" or pattern == "fuse" and is_fusible(part) then
            for _, stage in ipairs(shape.parts) do
                visit(stage, farms)
            end
        elseif not is_fusible(part) then
            groups[#groups + 1], open = { stages = { part }, kept = shape }, nil
        elseif pattern == "farm" then
            farms[#farms + 1] = shape
            visit(shape.parts[1], farms)
            farms[#farms] = nil
        else
            add(part, farms)
            if pattern ~= "seq" then
                open = nil -- a filter or a flatmap ends a fuse
            end
        end
    end

    visit(skeleton, {})
    return groups
end

-- Degrees

-- More waiters pay until starting them takes as long as their share of the work.
local function most_waiters(group)
    local worthwhile = HEADROOM * math.ceil(math.sqrt(group.cost.busy / START_SECONDS))
    local allowed = math.max(MAX_WAITERS_PER_CPU * p3l.workers(), group.written)
    return math.max(math.min(worthwhile, allowed), p3l.workers())
end

-- Returns the degree and the reason for it.
local function measured_degree(group, time, limit)
    local cost, cpus = group.cost, p3l.workers()
    local most = verdict.waits(cost) and most_waiters(group) or cpus
    local wanted = math.max(1, math.min(math.ceil(HEADROOM * cost.busy / time), most))
    local service = text.duration(cost.busy / math.max(cost.items, 1)) .. " an item"
    if not group.kept and cost.items < wanted then
        return math.max(cost.items, 1), "it had only " .. text.plural(cost.items, "item")
    elseif limit and wanted < most then
        return wanted, ("at %s, that keeps up with the %s"):format(service, limit)
    elseif wanted > cpus then
        local waiting = text.percent(1 - cost.cpu / cost.busy)
        return wanted, ("it waits for %s of its %s, which takes no CPU"):format(waiting, service)
    elseif wanted < cpus then
        return wanted, ("at %s, that keeps up with the other stages"):format(service)
    end
    return wanted, ("at %s, it can use %s"):format(service, text.plural(cpus, "CPU"))
end

local function degree_chooser(groups, stats, note)
    if stats and not stats.sequential and attach_costs(groups, stats) then
        local time, limit = least_time(groups, stats)
        return function(group)
            return measured_degree(group, time, limit)
        end
    elseif stats then
        note("ignored the statistics: they are not from a parallel run of these kernels")
    end
    return function()
        return p3l.workers(), "with no statistics, one for each CPU"
    end
end

-- Rebuilding

local function count_keys(set)
    local count = 0
    for _ in pairs(set) do
        count = count + 1
    end
    return count
end

local function farm_group(group, choose_degree, note)
    local body = parts.chain(group.stages)
    local names = text.clip(table.concat(parts.kernels(body), ", "), 60)
    local farms = count_keys(group.farms)
    if group.nested then
        note("collapsed the nested farms around %s: one farm balances all their workers", names)
    elseif farms > 1 then
        note("turned a pipe of %d farms into one farm: any worker can then take any item", farms)
    end
    if #group.stages > 1 then
        body = p3l.fuse(body)
        note("fused %s: items pass between them in cache, and no stage waits for another", names)
    end
    if group.rigid then
        note("gave %s the dynamic schedule and automatic batches, which even out its work", names)
    end
    local degree, reason = choose_degree(group)
    note("gave %s %s (it had %d): %s", names, text.plural(degree, "worker"), group.written, reason)
    if degree == 1 then
        return body
    end
    return p3l.farm(body, degree, group.unordered and { ordered = false } or nil)
end

local function keep_group(group, choose_degree, note)
    local stage, shape = group.stages[1], group.kept
    local name = text.clip(tostring(stage), 60)
    if shape.fresh then
        note("kept %s: its kernels need a new process for each item", name)
    elseif shape.pattern == "scan" then
        note("kept %s: its state takes the items in order", name)
    elseif
        shape.pattern == "farm"
        or shape.pattern == "fuse"
        or not parts.HAS_DEGREE[shape.pattern]
    then
        note("kept %s: it is parallel inside, or repeats", name)
    else
        local written = shape.workers or p3l.workers()
        group.written = written
        local degree, reason = choose_degree(group)
        -- Its workers start only as they are needed, so up to one for each CPU does no harm.
        degree = math.max(degree, math.min(written, p3l.workers()))
        if degree ~= written then
            note("gave %s %s (it had %d): %s", name, text.plural(degree, "worker"), written, reason)
            shape.workers = degree
            return p3l.compose(shape)
        end
        note("kept %s: it has the workers that it needs", name)
    end
    return stage
end

---An equivalent skeleton with a better shape. Its `explain` tells what changed and why.
---@param skeleton p3l.Skeleton
---@param stats? table p3l.stats() after a run of the same kernels, in any shape
---@return p3l.Skeleton
return function(skeleton, stats)
    arguments.check("optimize", "the first argument", skeleton, parts.rule)
    if stats ~= nil and (type(stats) ~= "table" or not stats.stages) then
        arguments.refuse("optimize: the second argument must be what p3l.stats() returns")
    end
    local notes = {}
    local function note(format, ...)
        notes[#notes + 1] = "optimize " .. format:format(...)
    end
    local groups, stages = cut(skeleton), {}
    local choose_degree = degree_chooser(groups, stats, note)
    for i, group in ipairs(groups) do
        stages[i] = (group.kept and keep_group or farm_group)(group, choose_degree, note)
    end
    return parts.chain(stages):annotate(table.concat(notes, "\n"))
end
