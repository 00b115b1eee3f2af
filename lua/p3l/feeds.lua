-- Sources that this Lua state has promised to a process or a run. They move whenever it waits.
local core = require("p3l.core")

local MOST_AT_ONCE = 1024
local LONGEST_ROUND = 0.002 -- seconds

local feeds = {}

---@class p3l.Feed
---@field move? fun(): boolean whether anything moved; nil once the feed is over
---@field busy? boolean

-- In the order of their start, so that sequential mode repeats. Only its reader keeps a feed alive.
local active, count, depth = setmetatable({}, { __mode = "v" }), 0, 0

local function compact()
    local kept = 0
    for i = 1, count do
        local feed = active[i]
        active[i] = nil
        if feed and feed.move then
            kept = kept + 1
            active[kept] = feed
        end
    end
    count = kept
    core.set_pump(count > 0 and feeds.pump or nil)
end

--- Gives each feed a round. A source that waits comes back here, for the others.
---@return boolean moved
function feeds.pump()
    local moved, has_gaps = false, false
    for i = 1, count do
        local feed = active[i]
        if not (feed and feed.move) then
            has_gaps = true
        elseif not feed.busy then
            feed.busy, depth = true, depth + 1
            local ok, result = pcall(feed.move)
            feed.busy, depth = false, depth - 1
            if not ok then
                error(result, 0)
            end
            moved = moved or result
        end
    end
    if has_gaps and depth == 0 then
        compact()
    end
    return moved
end

---@param feed p3l.Feed
---@return p3l.Feed
function feeds.add(feed)
    count = count + 1
    active[count] = feed
    core.set_pump(feeds.pump)
    return feed
end

--- Forgets those of the last process that ran in this state.
function feeds.reset()
    active, count, depth = setmetatable({}, { __mode = "v" }), 0, 0
    core.set_pump(nil)
end

--- Calls `body`, and fails the writer's channel with what that raises.
---@param writer p3l.Writer
---@param body function
---@return any result nil if it raised
function feeds.guard(writer, body)
    local ok, result = pcall(body)
    if ok then
        return result
    elseif core.is_interrupt(result) then
        error(result, 0)
    end
    core.abort(writer, result)
end

---@param run p3l.Reader whose source is polled
---@return p3l.Feed
function feeds.into_run(run)
    local feed = {}
    function feed.move()
        local moved = core.feed(run)
        if moved == nil then
            feed.move = nil
        end
        return moved
    end
    return feeds.add(feed)
end

--- A feed from a reader to a writer. It draws an item only when there is room for it.
---@param source p3l.Reader
---@param writer p3l.Writer
---@param sequential? boolean rounds then grow by a rule, and do not depend on the clock
---@return p3l.Feed
function feeds.between(source, writer, sequential)
    local quota, feed = sequential and 1 or MOST_AT_ONCE, {}
    local clock, has_room = core.clock, core.has_room

    -- Gives nil once either end has closed.
    local function round()
        local stop = not sequential and clock() + LONGEST_ROUND
        for sent = 0, quota - 1 do
            local item, why = has_room(writer)
            if item then
                item, why = source:recv(0)
            else
                item = nil
            end
            if item == nil then
                return why == "timeout" and sent or nil
            end
            writer:send(item)
            if stop and clock() > stop then
                return sent + 1
            end
        end
        quota = math.min(2 * quota, MOST_AT_ONCE)
        return quota
    end

    function feed.move()
        local sent = feeds.guard(writer, round)
        if not sent then
            feed.move = nil
            writer:close()
            source:close()
        end
        return sent ~= 0
    end
    return feeds.add(feed)
end

return feeds
