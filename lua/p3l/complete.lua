-- Completion at the REPL: globals, fields, methods, commands, and kernel names inside quotes.
local core = require("p3l.core")
local p3l = require("p3l")

local SCREEN_WIDTH = 78

local function add_keys(names, entries)
    if type(entries) == "table" then
        for key in next, entries do
            if type(key) == "string" and not key:find("^__") then
                names[#names + 1] = key
            end
        end
    end
    return names
end

local function skeleton_methods(names)
    return add_keys(add_keys(names, core.Skeleton.__methods), require("p3l.reshape"))
end

local function members(value)
    local names, meta = add_keys({}, value), debug.getmetatable(value)
    if type(meta) == "table" then
        add_keys(names, meta.__index)
    end
    if core.is_skeleton(value) then
        skeleton_methods(names)
    elseif value == p3l then
        add_keys(names, { optimize = true, compare = true })
    end
    return names
end

-- Reads fields only: completing must run none of the user's code.
local function value_at(path)
    local value = _G ---@type any
    for name in path:gmatch("[^.]+") do
        value = type(value) == "table" and rawget(value, name) or nil
    end
    return value
end

local function kernel_names()
    local names = {}
    for i, kernel in ipairs(p3l.kernels()) do
        names[i] = kernel.name
    end
    return names
end

local function is_in_string(typed)
    local quote
    for character in typed:gsub("\\.", ""):gmatch("[\"']") do
        quote = not quote and character or quote ~= character and quote or nil
    end
    return quote ~= nil
end

local function candidates(before, commands)
    if before:find("^%s*:$") then
        return commands
    elseif is_in_string(before) then
        return before:find("[\"']$") and kernel_names() or {}
    elseif before:find("%)%s*:$") then
        return skeleton_methods({}) -- most calls here make a skeleton
    elseif before:find("[^.][.:]$") then
        return members(value_at(before:gsub("^.*%.%.", ""):match("([%w_.]*).$")))
    end
    return members(_G)
end

local function common_prefix(a, b)
    local length = 0
    while length < #a and a:byte(length + 1) == b:byte(length + 1) do
        length = length + 1
    end
    return a:sub(1, length)
end

local function listing(names)
    local lines = { names[1] }
    for i = 2, #names do
        if #lines[#lines] + 2 + #names[i] > SCREEN_WIDTH then
            lines[#lines + 1] = names[i]
        else
            lines[#lines] = lines[#lines] .. "  " .. names[i]
        end
    end
    return table.concat(lines, "\n")
end

---@param typed string the line up to the cursor
---@param commands string[]
---@return string? insertion
---@return string? choices to show, if they have nothing more in common
return function(typed, commands)
    if not typed:find("%S") then
        return "    "
    end
    local before, word = typed:match("^(.-)([%w_]*)$")
    local matches, seen = {}, {}
    for _, name in ipairs(candidates(before, commands)) do
        if name:sub(1, #word) == word and not seen[name] then
            seen[name], matches[#matches + 1] = true, name
        end
    end
    table.sort(matches)
    local shared = #matches > 0 and common_prefix(matches[1], matches[#matches]) or word
    if #shared > #word then
        return shared:sub(#word + 1)
    end
    return nil, #matches > 1 and listing(matches) or nil
end
