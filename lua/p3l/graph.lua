-- Drawings of a process graph, by format. Each takes the list of its stages.
local text = require("p3l.text")

local MAX_DRAWN = 6 -- processes of one stage; with more, the last but one is an ellipsis

local graph = {}

local function drawn(stage)
    return math.min(stage.degree, MAX_DRAWN)
end

local function is_ellipsis(stage, place)
    return stage.degree > MAX_DRAWN and place == MAX_DRAWN - 1
end

-- The line that joins `above` processes to `below` processes.
local function junction(above, below)
    local width, joints = math.max(above, below), {}
    if width == 1 then
        return "│"
    end
    for place = 1, width do
        local choices = place == width and { "┤", "┘", "┐" } or { "┼", "┴", "┬" }
        joints[place] = place == 1 and "├"
            or choices[place > above and 3 or place > below and 2 or 1]
    end
    return table.concat(joints, "─")
end

---@param stages p3l.Stage[]
---@return string
function graph.text(stages)
    local rows, above = { { "▼", "source" } }, 1
    for _, stage in ipairs(stages) do
        local marks = {}
        for place = 1, drawn(stage) do
            marks[place] = is_ellipsis(stage, place) and "…" or "●"
        end
        local degree = stage.degree > 1 and (" × %d"):format(stage.degree) or ""
        rows[#rows + 1] = { junction(above, #marks) }
        rows[#rows + 1] = { table.concat(marks, " "), text.clip(stage.name, 80) .. degree }
        above = #marks
    end
    rows[#rows + 1] = { junction(above, 1) }
    rows[#rows + 1] = { "▼", "sink" }
    return text.columns(rows, { true, true })
end

-- Graphviz reads HTML entities even in quoted labels.
local DOT_ESCAPES = { ['"'] = '\\"', ["\\"] = "\\\\", ["&"] = "&amp;" }

local function quoted(label)
    return '"' .. text.clip(label, 80):gsub('["\\&]', DOT_ESCAPES) .. '"'
end

---@param stages p3l.Stage[]
---@return string # for Graphviz
function graph.dot(stages)
    local lines = {
        "digraph p3l {",
        "    rankdir=LR;",
        "    node [shape=box, style=rounded];",
        "    source [shape=plaintext];",
        "    sink [shape=plaintext];",
    }
    local function add(format, ...)
        lines[#lines + 1] = "    " .. format:format(...)
    end
    local previous = "source"
    for i, stage in ipairs(stages) do
        local name = "stage" .. i
        if stage.degree == 1 then
            add("%s [label=%s];", name, quoted(stage.name))
            add("%s -> %s;", previous, name)
        else
            add("subgraph cluster%d {", i)
            add('    label="%d workers"; color=gray;', stage.degree)
            add("    %s_in [shape=point]; %s [shape=point];", name, name)
            for place = 1, drawn(stage) do
                add(
                    "    %s_%d [%s];",
                    name,
                    place,
                    is_ellipsis(stage, place) and 'label="...", shape=plaintext'
                        or "label=" .. quoted(stage.name)
                )
                add("    %s_in -> %s_%d -> %s;", name, name, place, name)
            end
            add("}")
            add("%s -> %s_in;", previous, name)
        end
        previous = name
    end
    add("%s -> sink;", previous)
    return table.concat(lines, "\n") .. "\n}"
end

return graph
