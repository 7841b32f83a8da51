-- Keeps a strict limit. In front of this come lastsecond.lua, and conf/redis_rate_limiter.lua as the function
-- take_from_bucket.
--
-- ARGV[1..6] are the bucket's. ARGV[8] is the most tokens in any second, and is missing if the limit is not strict.
if not ARGV[8] then return take_from_bucket(ARGV) end

local wanted, peak = tonumber(ARGV[5]), tonumber(ARGV[8])
local clock = redis.call('TIME')
local log = open_log('second', clock[1] * 1000 + clock[2] / 1000)
local answer = take_from_bucket({ARGV[1], ARGV[2], ARGV[3], ARGV[4], math.min(wanted, room_in_log(log, peak)), ARGV[6]})
add_to_log(log, answer[1])
return {answer[1], math.max(answer[2], math.ceil(wait_for_log(log, peak) * 1000))}
