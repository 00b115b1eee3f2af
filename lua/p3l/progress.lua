-- The bar that a run with `progress = true` draws on a terminal.
local progress = {}

local WIDTH = 30
local INTERVAL = 0.1 -- seconds between drawings, and before the first

---@class p3l.ProgressBar
---@field drawn_at number
local Bar = {}
Bar.__index = Bar

---@return p3l.ProgressBar
function progress.new()
    return setmetatable({ drawn_at = 0 }, Bar)
end

---@param count number
---@return string
local function short(count)
    for _, unit in ipairs({ { 1e9, "G" }, { 1e6, "M" }, { 1e3, "k" } }) do
        if count >= unit[1] then
            return ("%.1f%s"):format(count / unit[1], unit[2])
        end
    end
    return ("%.0f"):format(count)
end

---@param stats p3l.Stats
---@return string
local function describe(stats)
    local done, rate = stats.produced, stats.produced / stats.elapsed
    local speed = ("%s items, %s/s"):format(short(done), short(rate))
    if stats.expected == math.huge or stats.expected == 0 then
        return speed
    end
    local share = math.min(done / stats.expected, 1)
    local filled = math.floor(share * WIDTH)
    local bar = ("#"):rep(filled) .. ("-"):rep(WIDTH - filled)
    local left = rate > 0 and (", %.0f s left"):format((stats.expected - done) / rate) or ""
    return ("[%s] %3d%%  %s%s"):format(bar, math.floor(share * 100), speed, left)
end

---@param stats p3l.Stats
function Bar:draw(stats)
    if stats.elapsed - self.drawn_at >= INTERVAL then
        self.drawn_at = stats.elapsed
        io.stderr:write("\r" .. describe(stats) .. "\27[K")
    end
end

function Bar:erase()
    if self.drawn_at > 0 then
        io.stderr:write("\r\27[K")
    end
end

return progress
