package pace

import (
	"context"
	_ "embed" // for the script
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/bufferbridge/bufferbridge/internal/lastsecond"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/limiter"
)

//go:embed budget.lua
var budgetLua string

var (
	budgetSource = lastsecond.Lua + budgetLua
	budgetScript = redis.NewScript(budgetSource)
)

// Budget is one lane's access to a rate that several schedulers share. It comes after the chain, as the lane's
// limiter: a share is decided token by token, so that it follows demand at once.
//
// It also keeps the scheduler's own limit. With a second limiter for that, the tokens that one granted and the other
// refused would be lost.
type Budget struct {
	name    string
	member  report.Member
	client  redis.Scripter
	options limiter.RedisOptions
	bucket  *limiter.Redis
}

// NewBudget returns a budget, which must be closed. Of the options it uses the key and the timeouts.
func NewBudget(ctx context.Context, client redis.Scripter, name string, member report.Member, lane int, options limiter.RedisOptions) *Budget {
	caller, _ := json.Marshal(struct { // This cannot fail, because the config's numbers are finite.
		report.Member
		Lane string `json:"lane"`
	}{member, fmt.Sprint("lane ", lane)})
	options.Script = budgetSource
	options.KeepsPeak = true
	options.Argument = string(caller)
	return &Budget{name: name, member: member, client: client, options: options, bucket: limiter.NewRedis(ctx, client, options)}
}

// Take implements limiter.Limiter. The limit is the scheduler's own, or zero if it has none.
func (b *Budget) Take(ctx context.Context, limit limiter.Limit, want int) (limiter.Grant, error) {
	return b.bucket.Take(ctx, Within(limit, totalOf(b.member)), want)
}

func totalOf(m report.Member) limiter.Limit {
	return limiter.Limit{Rate: m.Total.Rate, Burst: m.Total.Burst, Strict: m.Total.Strict}
}

// Within returns a limit that keeps both limits. The first may be zero, for no limit.
func Within(limit, bound limiter.Limit) limiter.Limit {
	if limit.Rate == 0 {
		return bound
	}
	stricter := limit
	if bound.Strict && (!limit.Strict || bound.Peak() < limit.Peak()) {
		stricter = bound
	}
	return stricter.Lowered(min(limit.Rate, bound.Rate), min(limit.Burst, bound.Burst))
}

// Close leaves the client open.
func (b *Budget) Close() error { return b.bucket.Close() }

// Shares reads what each member is sending. It also tells the other members that this one is running.
func (b *Budget) Shares(ctx context.Context) (*report.Shares, error) {
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	const noTokens = 0
	answer, err := budgetScript.Run(ctx, b.client, []string{b.options.Key}, 0, 0, 0, 0, noTokens, "", b.options.Argument).Text()
	if err != nil {
		return nil, err
	}
	shares := &report.Shares{Name: b.name}
	err = json.Unmarshal([]byte(answer), shares)
	if err != nil {
		return nil, fmt.Errorf("read the answer for %s: %w", b.options.Key, err)
	}
	shares.Sort()
	return shares, nil
}

const sharesPeriod = time.Second

// followShares keeps the shares in the pacer's report up to date.
func (p *Pacer) followShares(ctx context.Context) {
	for ctx.Err() == nil {
		shares, _ := p.Budget.Shares(ctx) // The lane reports a failing Redis when it asks for tokens.
		p.mu.Lock()
		p.shares = shares
		p.mu.Unlock()
		_ = pause(ctx, sharesPeriod)
	}
}

// demandMeter estimates how many messages a lane will send in the next second. The estimate is twice a count of sends
// that fades within half a second. So it equals a steady rate, triples each time that the lane uses it up at once, and
// falls to nothing when the lane stops.
type demandMeter struct {
	count float64
	at    time.Time
}

const demandFade = 500 * time.Millisecond

func (m *demandMeter) add(n int, now time.Time) {
	m.count = m.faded(now) + float64(n)
	m.at = now
}

func (m *demandMeter) faded(now time.Time) float64 {
	return m.count * math.Exp(-max(now.Sub(m.at), 0).Seconds()/demandFade.Seconds())
}

func (m *demandMeter) nextSecond(now time.Time) int { return int(m.faded(now) / demandFade.Seconds()) }
