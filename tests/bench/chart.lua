-- Draws each row of `make bench` that has a ratio and a target: the ratio as a bar from 1x on a
-- logarithmic axis, and the target as a mark.
--
--     lua5.4 tests/bench/chart.lua < bench.md > chart.svg
local LABELS, PLOT, MARGIN, ROW, TOP = 390, 330, 50, 17, 50
local MET, MISSED, INK, FAINT = "#3b7dbf", "#d9772b", "#24292f", "#d8dee4"

local rows, section = {}, nil
local low, high = 0.5, 2
for line in io.lines() do
    section = line:match("^### (.-)%s*$") or section
    local work, peer, ratio, target, rest =
        line:match("^| ([^|]*) |[^|]*| ([^|:]*):[^|]*| ([%d.e-]+)x | ([%d.]+)x([^|]*)|")
    if work then
        local row = { section = section, work = work, peer = peer, text = ratio .. "x",
                      ratio = tonumber(ratio), target = tonumber(target),
                      missed = rest:find("missed") }
        rows[#rows + 1] = row
        low, high = math.min(low, row.ratio, row.target), math.max(high, row.ratio, row.target)
    end
end
assert(#rows > 0, "found no row with a ratio and a target: give me the output of `make bench`")

local function x_of(ratio)
    return LABELS + MARGIN + PLOT * math.log(ratio / low) / math.log(high / low)
end

local function escape(words)
    return (words:gsub("[`&<>]", { ["`"] = "", ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;" }))
end

local function text(x, y, anchor, markup)
    return ('<text x="%.1f" y="%d" text-anchor="%s">%s</text>'):format(x, y, anchor, markup)
end

local function box(x, y, width, height, colour)
    return ('<rect x="%.1f" y="%d" width="%.1f" height="%d" fill="%s"/>')
        :format(x, y, width, height, colour)
end

local marks, y = {}, TOP
local function add(...)
    for _, mark in ipairs { ... } do
        marks[#marks + 1] = mark
    end
end

for i, row in ipairs(rows) do
    if i == 1 or row.section ~= rows[i - 1].section then
        local title = ('<tspan font-weight="bold">%s</tspan>'):format(escape(row.section or ""))
        add(text(LABELS, y + 16, "end", title))
        y = y + ROW + 4
    end
    local one, tip, target = x_of(1), x_of(row.ratio), x_of(row.target)
    local label = ('%s <tspan fill="#6e7781">/ %s</tspan>')
        :format(escape(row.work), escape(row.peer))
    add(text(LABELS, y + 12, "end", label),
        box(math.min(one, tip), y + 3, math.max(1, math.abs(tip - one)), 11,
            row.missed and MISSED or MET),
        box(target - 1, y + 1, 2, 15, INK),
        text(math.max(one, tip, target) + 5, y + 12, "start", row.text))
    y = y + ROW
end

local width, height = LABELS + PLOT + 2 * MARGIN, y + 10
print(('<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%d" height="%d"'
    .. ' font-family="Helvetica, Arial, sans-serif" font-size="11" fill="%s" role="img">')
    :format(width, height, width, height, INK))
print("<title>How many times faster p3l is than each peer, beside its target</title>")
print(box(0, 0, width, height, "#fff"))
print(text(LABELS, 20, "end", "How many times faster p3l is"))
for i, key in ipairs { { "met", MET, 11 }, { "missed", MISSED, 11 }, { "target", INK, 2 } } do
    local x = LABELS + MARGIN + 75 * (i - 1)
    print(box(x, 10, key[3], 12, key[2]) .. text(x + key[3] + 5, 20, "start", key[1]))
end
for _, tick in ipairs { 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000, 10000 } do
    if tick >= low and tick <= high then
        print(box(x_of(tick) - 0.5, TOP, 1, y - TOP, tick == 1 and "#6e7781" or FAINT)
            .. text(x_of(tick), TOP - 6, "middle", tick .. "x"))
    end
end
print(table.concat(marks, "\n"))
print("</svg>")
