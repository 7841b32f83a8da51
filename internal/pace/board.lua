-- Stores one lane's notes, and returns every note that has not expired.
--
-- KEYS[1] is a hash. Each field is a note's name, with the value "STORED_AT_MS EXPIRES_AT_MS TEXT".
-- ARGV has a name, a text and a life in milliseconds for each note.
-- The answer has a name, a text and an age in milliseconds for each note.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

for i = 1, #ARGV, 3 do
  redis.call('HSET', KEYS[1], ARGV[i], string.format('%.0f %.0f ', now, now + ARGV[i + 2]) .. ARGV[i + 1])
end

local answer, last_expiry = {}, now
local fields = redis.call('HGETALL', KEYS[1])
for i = 1, #fields, 2 do
  local stored_at, expires_at, text = string.match(fields[i + 1], '^(%d+) (%d+) (.*)$')
  if tonumber(expires_at) <= now then
    redis.call('HDEL', KEYS[1], fields[i])
  else
    last_expiry = math.max(last_expiry, tonumber(expires_at))
    table.insert(answer, fields[i])
    table.insert(answer, text)
    table.insert(answer, string.format('%.0f', math.max(now - stored_at, 0)))
  end
end
redis.call('PEXPIRE', KEYS[1], string.format('%.0f', last_expiry - now))
return answer
