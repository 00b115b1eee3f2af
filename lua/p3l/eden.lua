-- Skeletons made of processes and channels, after Eden's. They use nothing that your own cannot.
--
-- Each gives a reader. Its function never waits: it asks other readers with `recv(0)`, passes their
-- `nil, "timeout"` on, and is called again when one of them may have changed.
local arguments = require("p3l.arguments")
local p3l = require("p3l")

local MOST_PROCESSES = 64 -- of map_par, at once
local MOST_DEALT = 256 -- by unshuffle to one part, ahead of its reader

local eden = {}

local callback, degree, label = arguments.callback, arguments.degree, arguments.text
local farm_options = { n = degree, unshuffle = callback, shuffle = callback, observe = label }
local rw_options = { n = degree, prefetch = arguments.whole(1), observe = label }

--- The process that applies a function, a kernel or a one-to-one skeleton to each of its items.
---@param f p3l.Body
---@return p3l.Process
local function mapper(f)
    if type(f) == "function" then
        return p3l.process(function(input, output)
            for x in input do
                output:send((f(x)))
            end
        end)
    end
    local skeleton = p3l.pipe(f)
    return p3l.process(function(input, output)
        -- In sequential mode, the skeleton must not work on while another process has the turn.
        local opts = p3l.configure().sequential and { window = 1 } or nil
        for y in skeleton:stream(input, opts) do
            output:send(y)
        end
    end)
end

--- The results of tasks in their order, with at most `limit` begun and not yet taken.
---@param source p3l.Source
---@param limit integer
---@param begin fun(x: any): fun(): any, string? starts a task, and gives what polls for its result
---@param owned p3l.Reader[] closed with the results
---@return p3l.Reader
local function in_order(source, limit, begin, owned)
    local tasks, pending, exhausted = p3l.reader(source), {}, false
    local function hand_out()
        while #pending < limit and not exhausted do
            local ok, x, why = pcall(tasks.recv, tasks, 0)
            if ok and x == nil then
                exhausted = why == "closed"
                return
            end
            -- The failure of the source takes its turn after the results before it.
            pending[#pending + 1] = ok and begin(x) or function()
                error(x, 0)
            end
        end
    end
    hand_out()
    owned[tasks] = tasks
    return p3l.reader(function()
        hand_out()
        local y = nil
        if pending[1] then
            y = pending[1]()
        end
        if y == nil then
            return nil, (pending[1] or not exhausted) and "timeout" or nil
        end
        table.remove(pending, 1)
        hand_out()
        return y
    end, owned)
end

--- A process for each item.
---@param f p3l.Body
---@param source p3l.Source
---@return p3l.Reader
function eden.map_par(f, source)
    local process, running = mapper(f), {}
    return in_order(source, MOST_PROCESSES, function(x)
        local output = process({ x })
        running[output] = output
        return function()
            local y = output:recv(0)
            if y ~= nil then
                running[output] = nil
                output:close()
            end
            return y
        end
    end, running)
end

--- Deals a source out to `n` readers, an item to each in turn.
---@param n integer
---@param source p3l.Source
---@return p3l.Reader[]
function eden.unshuffle(n, source)
    local input, hands, parts, turn = p3l.reader(source), {}, {}, 1
    for i = 1, n do
        hands[i] = {}
        parts[i] = p3l.reader(function()
            while hands[i][1] == nil do
                if #hands[turn] == MOST_DEALT then
                    return nil, "timeout"
                end
                local x, why = input:recv(0)
                if x == nil then
                    return nil, why
                end
                table.insert(hands[turn], x)
                turn = turn % n + 1
            end
            return table.remove(hands[i], 1)
        end, { input })
    end
    return parts
end

--- An item from each reader in turn, which undoes `unshuffle`.
---@param readers p3l.Reader[]
---@return p3l.Reader
function eden.shuffle(readers)
    local turn, ended = 1, 0
    return p3l.reader(function()
        while ended < #readers do
            local x, why = readers[turn]:recv(0)
            if why == "timeout" then
                return nil, why
            end
            turn, ended = turn % #readers + 1, x == nil and ended + 1 or 0
            if x ~= nil then
                return x
            end
        end
    end, readers)
end

---@class p3l.FarmProcessOptions
---@field n? integer
---@field unshuffle? fun(n: integer, source: p3l.Source): p3l.Source[]
---@field shuffle? fun(results: p3l.Reader[]): p3l.Source
---@field observe? string

--- A process for each of `n` parts of the source. They work ahead as far as their channels allow.
---@param f p3l.Body
---@param source p3l.Source
---@param opts? p3l.FarmProcessOptions
---@return p3l.Reader
function eden.map_farm(f, source, opts)
    opts = arguments.options("map_farm", opts, farm_options)
    local process, outputs = mapper(f), {}
    for i, part in ipairs((opts.unshuffle or eden.unshuffle)(opts.n or p3l.nodes(), source)) do
        outputs[i] = process(part, { observe = opts.observe })
    end
    return p3l.reader((opts.shuffle or eden.shuffle)(outputs), outputs)
end

--- Replicated workers: each task goes to the one with the fewest left to do, and at most
--- `n * prefetch` have been drawn whose results have not been taken.
---@param f p3l.Body
---@param source p3l.Source
---@param opts? {n: integer?, prefetch: integer?, observe: string?}
---@return p3l.Reader
function eden.map_rw(f, source, opts)
    opts = arguments.options("map_rw", opts, rw_options)
    local process, workers, outputs = mapper(f), {}, {}
    local limit = (opts.n or p3l.nodes()) * (opts.prefetch or 2)
    for i = 1, opts.n or p3l.nodes() do
        local tasks, writer = p3l.channel(limit)
        outputs[i] = process(tasks, { observe = opts.observe })
        workers[i] = { writer = writer, output = outputs[i], unfinished = {} }
    end

    local function collect(worker)
        while worker.unfinished[1] do
            local ok, y = pcall(worker.output.recv, worker.output, 0)
            if y == nil then
                return
            end
            table.remove(worker.unfinished, 1)[ok and "result" or "failure"] = y
        end
    end

    return in_order(source, limit, function(x)
        local task, idlest = {}, workers[1]
        for _, worker in ipairs(workers) do
            collect(worker)
            idlest = #worker.unfinished < #idlest.unfinished and worker or idlest
        end
        table.insert(idlest.unfinished, task)
        idlest.writer:send(x)
        return function()
            collect(idlest)
            return task.failure and error(task.failure, 0) or task.result
        end
    end, outputs)
end

--- Processes that are joined directly. Each makes a channel for each of its links and sends the
--- writers up; it then gets its item, and the writers of the neighbours that `wire` names.
---@param f fun(x: any, from: p3l.Reader[], to: p3l.Writer[], index: integer): any
---@param items any[]
---@param links integer
---@param wire fun(index: integer, link: integer): integer
---@return p3l.Reader
local function network(f, items, links, wire)
    local process = p3l.process(function(input, output)
        local from, writers = {}, {}
        for link = 1, links do
            from[link], writers[link] = p3l.channel()
        end
        output:send(writers)
        local order = input:recv()
        output:send((f(order.item, from, order.to, order.index)))
        for _, writer in ipairs(order.to) do
            writer:close()
        end
    end)
    local orders, outputs, writers = {}, {}, {}
    for i = 1, #items do
        local input
        input, orders[i] = p3l.channel()
        outputs[i] = process(input)
    end
    for i, output in ipairs(outputs) do
        writers[i] = output:recv()
    end
    for i, order in ipairs(orders) do
        local to = {}
        for link = 1, links do
            to[link] = writers[wire(i, link)][link]
        end
        order:send({ item = items[i], to = to, index = i })
        order:close()
    end
    return eden.shuffle(outputs)
end

local filled_list = arguments.list_of(arguments.any, "a list that is not empty", 1, math.huge)
local list_of_rows = arguments.list_of(filled_list, "a list of rows", 1, math.huge)

--- A process for each item, which reads from the one before it and writes to the one after.
---@param f fun(x: any, previous: p3l.Reader, next: p3l.Writer, index: integer): any
---@param items any[]
---@return p3l.Reader results in the order of the items
function eden.ring(f, items)
    arguments.check("ring", "the items", items, filled_list)
    return network(function(x, from, to, index)
        return f(x, from[1], to[1], index)
    end, items, 1, function(index)
        return index % #items + 1
    end)
end

---@class p3l.TorusLinks
---@field left p3l.Reader
---@field up p3l.Reader
---@field right p3l.Writer
---@field down p3l.Writer

--- A process for each item of a grid whose rows and columns are rings.
---@param f fun(x: any, links: p3l.TorusLinks, row: integer, column: integer): any
---@param rows any[][]
---@return p3l.Reader results row by row
function eden.torus(f, rows)
    local items, width = {}, #arguments.check("torus", "the grid", rows, list_of_rows)[1]
    for _, row in ipairs(rows) do
        if #row ~= width then
            arguments.refuse("torus: the rows must be equally long, not %d and %d", width, #row)
        end
        for _, item in ipairs(row) do
            items[#items + 1] = item
        end
    end
    return network(function(x, from, to, index)
        local links = { left = from[1], up = from[2], right = to[1], down = to[2] }
        return f(x, links, math.floor((index - 1) / width) + 1, (index - 1) % width + 1)
    end, items, 2, function(index, link)
        local right = index % width == 0 and index + 1 - width or index + 1
        return link == 1 and right or (index - 1 + width) % #items + 1
    end)
end

return eden
