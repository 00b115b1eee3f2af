-- A parallel gzip: blocks are compressed at once and written in order. "-" is stdin or stdout.
local usage = "usage: p3l run pgzip.lua [FILE [FILE.gz [LEVEL]]]"
local input = arg[1] or arg[0]
local output = arg[2] or (input == "-" and "-") or (arg[1] or "pgzip.lua") .. ".gz"
local level = assert(tonumber(arg[3] or 6), usage)
if arg[1] and not arg[2] and input ~= "-" and io.open(output) then
    error(output .. " exists: to replace it, give it as the second argument", 0)
end

local gzip = farm(seq("gzip_block", { level = level }))

pardo(startstop(p3l.blocks(input, 512 * 1024), p3l.write(output), gzip))
if p3l.stats().drawn == 0 then -- even an empty file needs one member
    pardo(startstop({ "" }, p3l.write(output), gzip))
end
if output ~= "-" then
    print("wrote " .. output)
end
