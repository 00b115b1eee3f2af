-- An uncaught error, as the command and the REPL report it.
local failure = {}

local LIBRARY = debug.getinfo(1, "S").source:match("^(.*)failure%.lua$")
local MAX_FRAMES = 12

local function describe(problem)
    local meta = getmetatable(problem)
    if type(problem) ~= "table" or type(meta) == "table" and meta.__tostring then
        return tostring(problem)
    end
    return "error: " .. require("p3l.inspect").show(problem)
end

-- The user's own calls that led to the error, innermost first.
local function callers()
    local frames = {}
    for level = 3, 200 do
        local frame = debug.getinfo(level, "Sln")
        if not frame then
            break
        elseif frame.currentline > 0 and frame.source:sub(1, #LIBRARY) ~= LIBRARY then
            if #frames == MAX_FRAMES then
                frames[#frames + 1] = "..."
                break
            end
            local name = frame.name and frame.what ~= "main" and (" in %s"):format(frame.name) or ""
            frames[#frames + 1] = ("%s:%d%s"):format(frame.short_src, frame.currentline, name)
        end
    end
    return frames
end

---@class p3l.Failure
---@field text string
---@field kind? string

---A message handler for xpcall.
---@param problem any
---@return p3l.Failure
function failure.capture(problem)
    local kind = type(problem) == "table" and rawget(problem, "kind") or nil
    if kind == "interrupt" then
        return { text = "interrupted", kind = kind }
    end
    local printable, description = pcall(describe, problem)
    local lines = { printable and description:gsub("\n$", "") or "an error that cannot be printed" }
    for i, frame in ipairs(callers()) do
        local place = frame:match("^.*:%d+") or frame
        if i > 1 or lines[1]:sub(1, #place + 1) ~= place .. ":" then
            lines[#lines + 1] = "  from " .. frame
        end
    end
    return { text = table.concat(lines, "\n"), kind = kind }
end

return failure
