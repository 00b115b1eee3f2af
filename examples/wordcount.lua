-- The commonest words of a UTF-8 text file of any size. "-" is standard input.
local path = arg[1] or arg[0]:gsub("[^/]*$", "../LICENSE", 1)
local top = assert(tonumber(arg[2] or 10), "usage: p3l run wordcount.lua [FILE [TOP]]")

local wordcount = farm("count_words")
    .. reduce("merge_tallies", { words = "", counts = p3l.array("i64", 0) })
    .. seq("rank_words", { top = top })

local ranking = wordcount:run(p3l.blocks(path, 4 * 1024 * 1024, { lines = true }))[1]
print(("%d words, %d different"):format(ranking.total, ranking.distinct))
local rank = 0
for word in ranking.words:gmatch("[^\n]+") do
    rank = rank + 1
    print(("%10d %s"):format(ranking.counts[rank], word))
end
