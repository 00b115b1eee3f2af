-- Checks on what users pass to the library. A rule is a test and the words for what passes it.
local core = require("p3l.core")

local arguments = {}

---@class p3l.Rule
---@field test fun(value: any): boolean
---@field wanted string

--- Raises a "usage" error.
---@param format string
---@param ... any
function arguments.refuse(format, ...)
    core.fail("usage", format:format(...))
end

---@param name type
---@param wanted string
---@return p3l.Rule
local function of_type(name, wanted)
    return {
        wanted = wanted,
        test = function(value)
            return type(value) == name
        end,
    }
end

arguments.boolean = of_type("boolean", "true or false")
arguments.callback = of_type("function", "a function")
arguments.table = of_type("table", "a table")

---@type p3l.Rule
arguments.text = {
    wanted = "a string with no zero byte",
    test = function(value)
        return type(value) == "string" and not value:find("\0", 1, true)
    end,
}

---@type p3l.Rule
arguments.path = {
    wanted = "the name of a file",
    test = function(value)
        return arguments.text.test(value) and value ~= ""
    end,
}

---@type p3l.Rule
arguments.integer = { wanted = "an integer", test = core.is_integer }

---@type p3l.Rule
arguments.seconds = {
    wanted = "a positive number of seconds",
    test = function(value)
        return type(value) == "number" and value > 0
    end,
}

---@type p3l.Rule
arguments.any = {
    wanted = "a value",
    test = function(value)
        return value ~= nil
    end,
}

---@param least integer
---@param most? number
---@return p3l.Rule
function arguments.whole(least, most)
    return {
        wanted = most and ("a whole number from %d to the limit of %.0f"):format(least, most)
            or ("a whole number of at least %d"):format(least),
        test = function(value)
            local whole = type(value) == "number" and core.is_integer(value)
            return whole and value >= least and value <= (most or value)
        end,
    }
end

arguments.degree = arguments.whole(1, core.max_nodes)

---@param ... string
---@return p3l.Rule
function arguments.one_of(...)
    local allowed = {}
    for _, choice in ipairs({ ... }) do
        allowed[choice] = true
    end
    return {
        wanted = 'one of "' .. table.concat({ ... }, '", "') .. '"',
        test = function(value)
            return allowed[value] or false
        end,
    }
end

---@param element p3l.Rule
---@param wanted string
---@param least integer
---@param most number
---@return p3l.Rule
function arguments.list_of(element, wanted, least, most)
    return {
        wanted = wanted,
        test = function(list)
            if not core.is_list(list) or #list < least or #list > most then
                return false
            end
            for _, value in ipairs(list) do
                if not element.test(value) then
                    return false
                end
            end
            return true
        end,
    }
end

---@generic T
---@param caller string
---@param name string
---@param value T
---@param rule p3l.Rule
---@return T
function arguments.check(caller, name, value, rule)
    if not rule.test(value) then
        local given = core.preview(value)
        arguments.refuse("%s: %s must be %s, not %s", caller, name, rule.wanted, given)
    end
    return value
end

--- Refuses arguments past the last that `caller` takes.
---@param caller string
---@param ... any
function arguments.no_more(caller, ...)
    if (...) ~= nil then
        arguments.refuse("%s: too many arguments, from %s on", caller, core.preview((...)))
    end
end

---@param rules table<string, p3l.Rule>
---@return string
local function list_names(rules)
    local names = {}
    for name in pairs(rules) do
        names[#names + 1] = name
    end
    table.sort(names)
    return #names > 0 and table.concat(names, ", ") or "none"
end

--- A checked copy of a table of options, which may be nil.
---@param caller string
---@param options table?
---@param rules table<string, p3l.Rule>
---@return table
function arguments.options(caller, options, rules)
    local copy = {}
    if options == nil then
        return copy
    end
    for name, value in pairs(arguments.check(caller, "the options", options, arguments.table)) do
        if not rules[name] then
            local given, known = core.preview(name), list_names(rules)
            arguments.refuse("%s: unknown option %s; it takes %s", caller, given, known)
        end
        copy[name] = arguments.check(caller, name, value, rules[name])
    end
    return copy
end

return arguments
