-- Comparing items bit for bit: 1 is not 1.0, 0.0 is not -0.0, and a NaN equals itself.
local inspect = require("p3l.inspect")

local bits = {}

local pack, number_type = rawget(string, "pack"), rawget(math, "type")

local function is_array(value)
    return getmetatable(value) == "p3l.array"
end

-- LuaJIT has one kind of number, and one NaN.
local function number_bits(number)
    if not pack then
        return ("%.17g"):format(number)
    end
    return number_type(number) == "integer" and "i" .. pack("j", number) or "f" .. pack("n", number)
end

---A string that two items share only if they are the same.
---@param value any
---@return string
function bits.of(value)
    local content
    if type(value) == "table" then
        local fields = {}
        for key, field in next, value do
            fields[#fields + 1] = bits.of(key) .. bits.of(field)
        end
        table.sort(fields)
        content = table.concat(fields)
    elseif is_array(value) then
        content = value:type() .. ":" .. value:bytes()
    else
        content = type(value) == "number" and number_bits(value) or tostring(value)
    end
    return ("%s%d:"):format(type(value), #content) .. content
end

---A deep copy. What cannot travel stays so, for a run to refuse.
---@param value any
---@param copies? table
---@return any
function bits.copy(value, copies)
    if is_array(value) then
        return require("p3l").array(value:type(), value:bytes())
    elseif type(value) ~= "table" or getmetatable(value) ~= nil then
        return value
    end
    copies = copies or {}
    if not copies[value] then
        local copy = {}
        copies[value] = copy
        for key, field in next, value do
            copy[key] = bits.copy(field, copies)
        end
    end
    return copies[value]
end

---@class p3l.Difference
---@field position? integer
---@field place string such as "result 3 at .x[2]"
---@field first string
---@field second string

---@param value any nil stands for one that is missing
---@return string
function bits.show(value)
    return value == nil and "nothing" or inspect.show(value)
end

local function inner_key(a, b)
    if type(a) == "table" and type(b) == "table" then
        for _, key in ipairs(inspect.sorted_keys(a, b)) do
            if bits.of(a[key]) ~= bits.of(b[key]) then
                return key
            end
        end
    elseif is_array(a) and is_array(b) and a:type() == b:type() then
        for i = 1, math.max(#a, #b) do
            if bits.of(a[i]) ~= bits.of(b[i]) then
                return i
            end
        end
    end
end

---The first place where two results differ, if any. Nil stands for a result that is missing.
---@param position integer
---@param a any
---@param b any
---@return p3l.Difference?
function bits.difference(position, a, b)
    if bits.of(a) == bits.of(b) then
        return nil
    end
    local path, key = "", inner_key(a, b)
    while key ~= nil do
        path, a, b = path .. inspect.step(key), a[key], b[key]
        key = inner_key(a, b)
    end
    local place = ("result %d%s"):format(position, path ~= "" and " at " .. path or "")
    return { position = position, place = place, first = bits.show(a), second = bits.show(b) }
end

local function first_unmatched(results, others)
    local counts = {}
    for _, other in ipairs(others) do
        local key = bits.of(other)
        counts[key] = (counts[key] or 0) + 1
    end
    for _, result in ipairs(results) do
        local key = bits.of(result)
        counts[key] = (counts[key] or 0) - 1
        if counts[key] < 0 then
            return result
        end
    end
end

---The first difference between two lists of results, if any.
---@param a any[]
---@param b any[]
---@param any_order boolean
---@return p3l.Difference?
function bits.list_difference(a, b, any_order)
    if any_order then
        local first, second = first_unmatched(a, b), first_unmatched(b, a)
        return (first ~= nil or second ~= nil)
                and {
                    place = "an unordered result",
                    first = bits.show(first),
                    second = bits.show(second),
                }
            or nil
    end
    for i = 1, math.max(#a, #b) do
        local difference = bits.difference(i, a[i], b[i])
        if difference then
            return difference
        end
    end
end

return bits
