-- Which cells the matrix has.
local cells = {}

local SKELETONS = { "seq", "pipe", "farm", "fuse", "filter", "flatmap", "scan", "reduce",
                    "mapvector", "reducevector", "loop", "fddc", "maptask", "stencil" }
local SOURCES = { "kernel", "function", "list", "array", "range", "reader", "lines", "blocks" }
local SINKS = { "kernel", "function", "list", "reader", "write" }
local KERNELS = { "C", "Lua", "LuaJIT" }
local INTERFACES = { "command", "module", "library" }
local ITEMS = { "integers", "records", "strings", "tables", "arrays" }
local SIZES = { "many", "ten" }

-- The programs that take one kind of item only.
local ONLY_ITEMS = {
    stencil = "arrays",
    ["from array"] = "integers",
    ["from range"] = "integers",
    ["from lines"] = "strings",
    ["from blocks"] = "strings",
    ["to write"] = "strings",
}

local MEANINGLESS = {
    {
        "the C library runs only C kernels",
        function(cell) return cell.interface == "library" and cell.kernel ~= "C" end,
    },
    {
        "C kernels, sources and sinks take a table as a record",
        function(cell)
            return cell.items == "tables"
                and (cell.kernel == "C" or cell.source == "kernel" or cell.sink == "kernel")
        end,
    },
    {
        "a stencil takes grids, a range or packed array gives numbers, and a file holds strings",
        function(cell) return (ONLY_ITEMS[cell.program] or cell.items) ~= cell.items end,
    },
    {
        "the C library has one call for lists and arrays, and one for all ways to take results;"
            .. " a reader is fed on by `p3l_push`, which is its \"from function\"",
        function(cell)
            return cell.interface == "library" and (cell.source == "array"
                or cell.source == "reader" or cell.sink == "function" or cell.sink == "list")
        end,
    },
}

-- A skeleton has the source and the sink of its kernel's language; the others are those of a farm.
local function new_cell(program, kernel, interface, items, size)
    local own = kernel == "C" and "kernel" or "function"
    local source, sink = program:match "^from (.*)", program:match "^to (.*)"
    local cell = {
        program = program, kernel = kernel, interface = interface, items = items, size = size,
        skeleton = (source or sink) and "farm" or program,
        source = source or own,
        sink = sink or own,
        name = table.concat({ program, kernel, interface, items, size }, ", "),
    }
    cell.is_the_farm = (source or sink) == own
    return cell
end

local function prefixed(prefix, names)
    local list = {}
    for i, name in ipairs(names) do
        list[i] = prefix .. name
    end
    return list
end

local FROM, TO = prefixed("from ", SOURCES), prefixed("to ", SINKS)

-- A table of the output is a title and the product of five lists. Where the items are `false`,
-- each program gets integers if it can take them.
local QUICK = {
    { "Skeletons", SKELETONS, { "C", "Lua" }, { "command" }, { false }, { "many" } },
    { "Sources", FROM, { "C" }, { "command" }, { false }, { "many" } },
    { "Sinks", TO, { "C" }, { "command" }, { false }, { "many" } },
    { "Items", { "farm" }, KERNELS, { "command" }, ITEMS, { "many" } },
    { "Interfaces", { "farm" }, KERNELS, { "module", "library" }, { false }, { "many" } },
    { "Ten items", { "farm" }, KERNELS, { "command" }, { false }, { "ten" } },
}

local FULL = {}
for _, programs in ipairs { SKELETONS, FROM, TO } do
    for _, program in ipairs(programs) do
        FULL[#FULL + 1] = { program, { program }, KERNELS, INTERFACES, ITEMS, SIZES }
    end
end

local function each_choice(lists, visit, ...)
    local chosen = select("#", ...)
    if chosen == #lists - 1 then
        return visit(...)
    end
    for _, choice in ipairs(lists[#lists - chosen]) do
        each_choice(lists, visit, choice, ...)
    end
end

local function reason_against(cell)
    for _, rule in ipairs(MEANINGLESS) do
        if rule[2](cell) then
            return rule[1]
        end
    end
end

-- A list of tables, each a list of cells with a `title`; and the reasons for those left out.
function cells.tables(full)
    local tables, seen, reasons = {}, {}, {}
    for i, lists in ipairs(full and FULL or QUICK) do
        tables[i] = { title = lists[1] }
        each_choice(lists, function(program, kernel, interface, items, size)
            items = items or ONLY_ITEMS[program] or "integers"
            local cell = new_cell(program, kernel, interface, items, size)
            local reason = reason_against(cell)
            if reason and not seen[reason] then
                reasons[#reasons + 1] = reason
            elseif not (reason or seen[cell.name] or cell.is_the_farm) then
                table.insert(tables[i], cell)
            end
            seen[reason or cell.name] = true
        end)
    end
    return tables, reasons
end

return cells
