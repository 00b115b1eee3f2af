-- --profile: one self-contained page, with no script, whose size does not grow with the run.
local stats_table = require("p3l.stats")
local text = require("p3l.text")
local verdict = require("p3l.verdict")

local WIDTH, LEFT, RIGHT = 960, 190, 30 -- of a chart, and its margins
local PLOT = WIDTH - LEFT - RIGHT
local SLICES = 185 -- of time, in a timeline
local SHADES = 8
local RATE_SLICES = 60
local MAX_LANES = 96 -- in the timeline; past that, workers of a stage share lanes
local CHART_HEIGHT = 130
local BOXES_A_ROW = 5

local STYLE = [[
body { font: 14px/1.45 system-ui, sans-serif; color: #1d2530; background: #fff;
       max-width: 960px; margin: 24px auto; padding: 0 16px }
h1 { font-size: 21px; margin: 0; overflow-wrap: anywhere }
h2 { font-size: 17px; margin: 24px 0 4px; overflow-wrap: anywhere }
h3 { font-size: 14px; margin: 18px 0 4px }
p { margin: 4px 0 } small { color: #5b6675; font-weight: normal; font-size: 13px }
.verdict { background: #fff6e0; border-left: 4px solid #e39b00; padding: 8px 12px; margin: 10px 0 }
svg { width: 100%; display: block } text { font-size: 12px; fill: #1d2530 }
.end { text-anchor: end } .mid { text-anchor: middle } .dim { fill: #5b6675 }
.grid { stroke: #e2e6ec } .edge { stroke: #8792a2; fill: none } .idle { fill: #f0f2f5 }
.box { stroke: #8792a2 } .work { fill: #2563b8 } .line { fill: none; stroke-width: 2 }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: right; padding: 2px 8px; border-bottom: 1px solid #e2e6ec; white-space: pre }
th:first-child, td:first-child { text-align: left }
]]

local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;" }

-- Every string argument of `add` is escaped, so markup can come only from its format.
local function new_page()
    local pieces = {}
    local function escaped(value, ...)
        if type(value) == "string" then
            value = value:gsub('[&<>"]', ENTITIES):gsub("[^%C\n]", " ")
        end
        if select("#", ...) == 0 then
            return value
        end
        return value, escaped(...)
    end
    return pieces,
        function(format, ...)
            pieces[#pieces + 1] = format:format(escaped(...))
        end
end

-- From pale yellow to red.
local function load_colour(load)
    return ("hsl(%.0f,90%%,%.0f%%)"):format(55 - 50 * load, 94 - 26 * load)
end

-- The process graph

local function graph_boxes(run)
    local function waited(role)
        local load = math.min(run[role .. "_wait"] / run.elapsed, 1)
        local detail = "waited for " .. text.percent(load)
        return { name = role, load = load, detail = detail, degree = 1 }
    end
    local boxes = {}
    for _, stage in ipairs(run.stages) do
        local load = verdict.load(stage, run)
        boxes[#boxes + 1] = {
            name = run.labels[stage],
            load = load,
            degree = stage.degree,
            detail = ("%s, %s busy"):format(
                text.plural(stage.degree, "worker"),
                text.percent(load)
            ),
        }
    end
    local first, last = run.stages[1], run.stages[#run.stages]
    if not first or first.role ~= "source" then
        table.insert(boxes, 1, waited("source"))
    end
    if not last or last.role ~= "sink" then
        boxes[#boxes + 1] = waited("sink")
    end
    return boxes
end

local function draw_graph(add, run)
    local boxes = graph_boxes(run)
    local pitch, row_height = WIDTH / BOXES_A_ROW, 76
    local width = pitch - 38
    add('<svg viewBox="0 0 %d %d">', WIDTH, math.ceil(#boxes / BOXES_A_ROW) * row_height - 10)
    for i, box in ipairs(boxes) do
        local x = (i - 1) % BOXES_A_ROW * pitch + 1
        local y = math.floor((i - 1) / BOXES_A_ROW) * row_height + 12
        add("<g><title>%s</title>", box.name)
        for layer = math.min(box.degree, 3) - 1, 0, -1 do
            add(
                '<rect class="box" x="%.0f" y="%d" width="%.0f" height="46" rx="6" fill="%s"/>',
                x + 4 * layer,
                y - 4 * layer,
                width,
                load_colour(box.load)
            )
        end
        add(
            '<text class="mid" x="%.0f" y="%d" font-weight="bold">%s</text>',
            x + width / 2,
            y + 19,
            text.clip(box.name, 20)
        )
        add('<text class="mid" x="%.0f" y="%d">%s</text></g>', x + width / 2, y + 36, box.detail)
        if i < #boxes then
            add('<path class="edge" d="M%.0f %dh22m-6-4l6 4-6 4"/>', x + width + 11, y + 23)
        end
    end
    add("</svg>")
end

-- Time

-- Shares `amount` among the slices that [from, to] covers; both are fractions of the run.
local function spread(slices, count, from, to, amount)
    from, to = math.min(from, 1) * count, math.min(to, 1) * count
    local first = math.min(math.floor(from) + 1, count)
    if to <= from then
        slices[first] = (slices[first] or 0) + amount
        return
    end
    for slice = first, math.ceil(to) do
        local covered = math.min(to, slice) - math.max(from, slice - 1)
        slices[slice] = (slices[slice] or 0) + amount * covered / (to - from)
    end
end

local function draw_time_axis(add, run, height)
    for tick = 0, 5 do
        local x = LEFT + PLOT * tick / 5
        add(
            '<path class="grid" d="M%.0f 0V%d"/><text class="mid dim" x="%.0f" y="%d">%s</text>',
            x,
            height + 3,
            x,
            height + 16,
            text.duration(run.elapsed * tick / 5)
        )
    end
end

-- Returns the lanes, and each worker's lane by stage and replica.
local function assign_lanes(run)
    local workers = 0
    for _, stage in ipairs(run.stages) do
        workers = workers + #stage.replicas
    end
    local sharing, lanes, lane_of = math.ceil(workers / MAX_LANES), {}, {}
    for i, stage in ipairs(run.stages) do
        lane_of[i] = {}
        for first = 1, #stage.replicas, math.max(sharing, 1) do
            local last = math.min(first + sharing - 1, #stage.replicas)
            local numbers = last > first and (" #%d-%d"):format(first, last) or " #" .. first
            local lane = { workers = last - first + 1, busy = {} }
            lane.label = text.clip(run.labels[stage], 22) .. (stage.degree > 1 and numbers or "")
            lanes[#lanes + 1] = lane
            for replica = first, last do
                lane_of[i][replica] = lane
            end
        end
    end
    return lanes, lane_of
end

-- One path for each shade; neighbouring slices of one shade are one rectangle.
local function draw_lane(add, lane, y, capacity)
    local paths, from = {}, 1
    local function shade(slice)
        local share = (lane.busy[slice] or 0) / (capacity * lane.workers)
        return math.min(math.ceil(share * SHADES - 0.01), SHADES)
    end
    for slice = 1, SLICES do
        local level = shade(slice)
        if slice == SLICES or shade(slice + 1) ~= level then
            local width = (slice - from + 1) * PLOT / SLICES
            paths[level] = (paths[level] or "")
                .. ("M%.0f %dh%.0fv12h-%.0fz"):format(
                    LEFT + (from - 1) * PLOT / SLICES,
                    y,
                    width,
                    width
                )
            from = slice + 1
        end
    end
    add('<text class="end" x="%d" y="%d">%s</text>', LEFT - 8, y + 10, lane.label)
    add('<rect class="idle" x="%d" y="%d" width="%d" height="12"/>', LEFT, y, PLOT)
    for level = 1, SHADES do
        if paths[level] then
            add('<path class="work" opacity="%.2f" d="%s"/>', level / SHADES, paths[level])
        end
    end
end

local function draw_timeline(add, run)
    local lanes, lane_of = assign_lanes(run)
    for _, span in ipairs(run.spans) do
        local lane = lane_of[span.stage][span.replica]
        if lane then
            spread(
                lane.busy,
                SLICES,
                span.start / run.elapsed,
                span["end"] / run.elapsed,
                span.busy
            )
        end
    end
    add('<svg viewBox="0 0 %d %d">', WIDTH, 16 * #lanes + 22)
    draw_time_axis(add, run, 16 * #lanes)
    for i, lane in ipairs(lanes) do
        draw_lane(add, lane, 16 * i - 14, run.elapsed / SLICES)
    end
    add("</svg>")
end

-- `lines` are { name, colour, values }, whose values are evenly spaced from the start to the end.
local function draw_chart(add, run, lines)
    local top = 1
    for _, line in ipairs(lines) do
        for _, value in ipairs(line.values) do
            top = math.max(top, value)
        end
    end
    local function y_of(value)
        return CHART_HEIGHT - (CHART_HEIGHT - 8) * value / top
    end
    add('<svg viewBox="0 0 %d %d">', WIDTH, CHART_HEIGHT + 22)
    draw_time_axis(add, run, CHART_HEIGHT)
    for tick = 0, 2 do
        local y = y_of(top * tick / 2)
        add(
            '<path class="grid" d="M%d %.0fh%d"/><text class="end dim" x="%d" y="%.0f">%s</text>',
            LEFT,
            y,
            PLOT,
            LEFT - 8,
            y + 4,
            text.count(top * tick / 2)
        )
    end
    for i, line in ipairs(lines) do
        local points = {}
        for j, value in ipairs(line.values) do
            points[j] = ("%.0f,%.1f"):format(
                LEFT + PLOT * (j - 1) / (#line.values - 1),
                y_of(value)
            )
        end
        add(
            '<polyline class="line" stroke="%s" stroke-dasharray="%s" points="%s"/>',
            line.colour,
            line.dashes or "none",
            table.concat(points, " ")
        )
        add(
            '<path class="line" stroke="%s" stroke-dasharray="%s" d="M0 %dh18"/>',
            line.colour,
            line.dashes or "none",
            18 * i - 4
        )
        add('<text x="24" y="%d">%s</text>', 18 * i, line.name)
    end
    add("</svg>")
end

-- The items that the last stage finished each second.
local function throughput(run)
    local last, items, rates = 0, {}, {}
    for i, stage in ipairs(run.stages) do
        last = verdict.is_work(stage) and i or last
    end
    for _, span in ipairs(run.spans) do
        if span.stage == last then
            spread(
                items,
                RATE_SLICES,
                span.start / run.elapsed,
                span["end"] / run.elapsed,
                span.items
            )
        end
    end
    for slice = 1, RATE_SLICES do
        rates[slice] = (items[slice] or 0) * RATE_SLICES / run.elapsed
    end
    return rates
end

-- A count of the whole run at the end of each slice.
local function progress(run, field)
    local counts, known = { 0 }, 1
    for _, span in ipairs(run.spans) do
        if span.stage == #run.stages then
            local point = math.min(math.floor(span["end"] / run.elapsed * SLICES) + 2, SLICES)
            counts[point], known = math.max(counts[point] or 0, span[field]), math.max(known, point)
        end
    end
    for point = 2, known do
        counts[point] = math.max(counts[point] or 0, counts[point - 1])
    end
    -- After the last batch nothing is recorded, but a slow sink is still at work.
    local last = field == "produced" and run.produced or counts[known]
    for point = known + 1, SLICES + 1 do
        counts[point] = last + (run[field] - last) * (point - known) / (SLICES + 1 - known)
    end
    return counts
end

-- The page

local function write_table(add, run)
    add("<table>")
    for i, row in ipairs(stats_table.rows(run)) do
        add("<tr>")
        for _, cell in ipairs(row) do
            add(i == 1 and "<th>%s</th>" or "<td>%s</td>", cell)
        end
        add("</tr>\n")
    end
    add("</table>")
end

local function write_run(add, run)
    add("\n<h2>%s</h2><p>%s</p>", text.clip(tostring(run.skeleton), 300), stats_table.summary(run))
    add('<p class="verdict">%s</p>', verdict.of(run).sentence)
    add("\n<h3>Process graph <small>redder is busier</small></h3>")
    draw_graph(add, run)
    add("\n<h3>Workers <small>darker is busier</small></h3>")
    draw_timeline(add, run)
    add("\n<h3>Throughput <small>of the last stage</small></h3>")
    draw_chart(
        add,
        run,
        { { name = "items a second", colour = "#2563b8", values = throughput(run) } }
    )
    add("\n<h3>Produced and consumed <small>a gap is results waiting for the sink</small></h3>")
    draw_chart(add, run, {
        { name = "produced", colour = "#2563b8", values = progress(run, "produced") },
        {
            name = "consumed",
            colour = "#d9660b",
            values = progress(run, "consumed"),
            dashes = "5 3",
        },
    })
    add("\n<h3>Stages</h3>")
    write_table(add, run)
    add("<p>%s</p>", stats_table.describe_waiting(run) or "")
end

local MOST_LABELS = 16
local OBSERVED_LINES = {
    { name = "sent", colour = "#7a7a7a" },
    { name = "taken", colour = "#2e8b57", dashes = "2 3" },
    { name = "produced", colour = "#2563b8" },
    { name = "consumed", colour = "#d9660b", dashes = "5 3" },
    { name = "count", colour = "#8e44ad" },
}

---@param samples p3l.Sample[]
local function write_observed(add, label, samples)
    local last, lines = samples[#samples], {}
    for _, kind in ipairs(OBSERVED_LINES) do
        local values, known = {}, 0
        for slice = 0, SLICES do
            while samples[known + 1] and samples[known + 1].time <= last.time * (slice / SLICES) do
                known = known + 1
            end
            values[slice + 1] = (known > 0 and samples[known].counts[label] or {})[kind.name] or 0
        end
        lines[#lines + 1] = last.counts[label][kind.name]
            and { name = kind.name, colour = kind.colour, dashes = kind.dashes, values = values }
    end
    add("\n<h2>Observed: %s</h2>", text.clip(label, 300))
    add("<h3>Items <small>produced and never consumed is wasted work</small></h3>")
    draw_chart(add, { elapsed = last.time }, lines)
end

---@param samples p3l.Sample[]
local function write_observations(add, samples)
    local labels = {}
    for label in pairs(samples[1] and samples[#samples].counts or {}) do
        labels[#labels + 1] = label
    end
    table.sort(labels)
    for i = 1, math.min(#labels, MOST_LABELS) do
        write_observed(add, labels[i], samples)
    end
    if #labels > MOST_LABELS then
        add("<p>The first %d of %d labels.</p>", MOST_LABELS, #labels)
    end
end

---@param title string
---@param runs p3l.RecordedRun[]
---@param total integer how many runs there were
---@param samples p3l.Sample[]
---@return string html
return function(title, runs, total, samples)
    local pieces, add = new_page()
    add('<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8"/>')
    add('<meta name="viewport" content="width=device-width"/><title>p3l: %s</title>', title)
    add("\n<style>%s</style></head>\n<body><h1>%s</h1>", STYLE, title)
    if total == 0 then
        add("<p>The program made no runs.</p>")
    elseif total > #runs then
        add("<p>The longest %d of %d runs.</p>", #runs, total)
    end
    for _, run in ipairs(runs) do
        write_run(add, run)
    end
    write_observations(add, samples)
    add("\n</body></html>\n")
    return table.concat(pieces)
end
