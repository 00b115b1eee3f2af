-- Values as the REPL and the tools' messages show them.
local text = require("p3l.text")

local MAX_ENTRIES = 40 -- of one table
local MAX_DEPTH = 4
local MAX_STRING = 200
local LINE_WIDTH = 78

local inspect = {}

local ESCAPES = { ["\n"] = "\\n", ["\r"] = "\\r", ["\t"] = "\\t", ['"'] = '\\"', ["\\"] = "\\\\" }

local function quoted(bytes)
    local shown = bytes:sub(1, MAX_STRING):gsub('[%c"\\]', function(byte)
        return ESCAPES[byte] or ("\\%03d"):format(byte:byte())
    end)
    return ('"%s"%s'):format(shown, #bytes > MAX_STRING and ("... (%d bytes)"):format(#bytes) or "")
end

-- With as many digits as tell it from its neighbours.
local function exact(number)
    local shown = tostring(number)
    return tonumber(shown) == number and shown or ("%.17g"):format(number)
end

local function is_name(key)
    return type(key) == "string" and key:find("^[%a_][%w_]*$") ~= nil
end

---A table's keys in an order that does not depend on `pairs`.
---@param ... table
---@return any[]
function inspect.sorted_keys(...)
    local keys, seen = {}, {}
    for _, entries in ipairs({ ... }) do
        for key in next, entries do
            if not seen[key] then
                seen[key], keys[#keys + 1] = true, key
            end
        end
    end
    table.sort(keys, function(a, b)
        if type(a) ~= type(b) then
            return type(a) < type(b)
        elseif type(a) == "number" or type(a) == "string" then
            return a < b
        end
        return tostring(a) < tostring(b)
    end)
    return keys
end

local show

local function show_table(entries, depth)
    local keys, fields, positional = inspect.sorted_keys(entries), {}, 0
    for i = 1, math.min(#keys, MAX_ENTRIES) do
        local key = keys[i]
        local value = show(rawget(entries, key), depth + 1)
        if key == positional + 1 then
            positional, fields[i] = key, value
        else
            fields[i] = (is_name(key) and key or "[" .. show(key, MAX_DEPTH) .. "]")
                .. " = "
                .. value
        end
    end
    if #keys > MAX_ENTRIES then
        fields[#fields + 1] = ("... %d more"):format(#keys - MAX_ENTRIES)
    end
    local line = table.concat(fields, ", ")
    if text.width(line) <= LINE_WIDTH or positional > 0 and not line:find("[{\n]") then
        return "{" .. line .. "}"
    end
    return "{\n  " .. table.concat(fields, ",\n"):gsub("\n", "\n  ") .. "\n}"
end

function show(value, depth)
    local meta = getmetatable(value)
    if type(value) == "string" then
        return quoted(value)
    elseif type(value) == "number" then
        return exact(value)
    elseif type(value) ~= "table" or type(meta) == "table" and meta.__tostring then
        return tostring(value)
    end
    return depth < MAX_DEPTH and show_table(value, depth) or "{...}"
end

---Much as Lua would write the value, but cut short where it is long or deep.
---@param value any
---@return string
function inspect.show(value)
    return show(value, 0)
end

---The step to a key in a path, such as `.name` or `[3]`.
---@param key any
---@return string
function inspect.step(key)
    return is_name(key) and "." .. key or "[" .. show(key, MAX_DEPTH) .. "]"
end

return inspect
