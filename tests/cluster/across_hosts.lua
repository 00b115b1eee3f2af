-- A busted helper that puts the workers of any spec on the test cluster's hosts. With one slot on
-- each, even the smallest graph has to cross the network.
local p3l = require "p3l"
local probe = require "fixtures.probe"

p3l.configure { hosts = "alpha:1,beta:1,gamma:1" }
assert(p3l.seq(probe.host)(1) ~= probe.host(), "the workers are on the driver's host")
