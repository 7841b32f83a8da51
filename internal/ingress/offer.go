package ingress

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/webhook"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

const (
	ownPrefix            = "Bufferbridge-"
	delayHeader          = ownPrefix + "Delay"
	notBeforeHeader      = ownPrefix + "Not-Before"
	idempotencyKeyHeader = "Idempotency-Key"
)

// Limits on one message, all far above real use.
const (
	mostKeys        = 64
	longestDedupKey = 255
	longestWait     = 3660 * 24 * time.Hour
)

// posted is a message as a client has written it, in a request's headers or in an item of a batch.
type posted struct {
	broker.Message
	contentType, idempotencyKey, delay, notBefore string
}

// offerInRequest reads a message whose fields are in the headers.
func offerInRequest(header http.Header, body []byte) (driver.Offer, error) {
	key, err := keyInRequest(header)
	if err != nil {
		return driver.Offer{}, err
	}
	p := posted{
		Message: broker.Message{Body: body}, contentType: header.Get("Content-Type"), idempotencyKey: key,
		delay: header.Get(delayHeader), notBefore: header.Get(notBeforeHeader),
	}
	for name, values := range header {
		if err := p.readHeader(name, values); err != nil {
			return driver.Offer{}, err
		}
	}
	offer, err := p.offer()
	if err != nil {
		return driver.Offer{}, err
	}
	return offer, nil
}

var nearMiss = regexp.MustCompile(`(?i)^(x[-_])?(idempoten(cy|ce)[-_]?key$|buffer[-_]?bridge[-_])`)

// checkNearMisses refuses a header that was meant as one of ours, and would be ignored. It is not for a sender of
// webhooks, whose headers the user cannot change.
func (c *connection) checkNearMisses(header http.Header) *problem {
	for name := range header {
		isKept := func(kept string) bool { return strings.EqualFold(kept, name) }
		isOurs := name == idempotencyKeyHeader || strings.HasPrefix(name, ownPrefix)
		if !isOurs && nearMiss.MatchString(name) && !slices.ContainsFunc(c.settings.KeepHeaders, isKept) {
			return refuse(codeMalformed, "the header %s would be ignored: ours are %s, and those that begin with %s", name, idempotencyKeyHeader, ownPrefix)
		}
	}
	return nil
}

// keyInRequest returns the request's idempotency key, or "" if it has none.
func keyInRequest(header http.Header) (string, *problem) {
	values := header.Values(idempotencyKeyHeader)
	key := strings.Trim(header.Get(idempotencyKeyHeader), `"`) // The draft standard has quotes, and most clients leave them out.
	if len(values) > 1 || len(values) == 1 && (key == "" || len(key) > longestDedupKey) {
		return "", refuse(codeMalformed, "give one %s of 1 to %d bytes, or none", idempotencyKeyHeader, longestDedupKey)
	}
	return key, nil
}

// readHeader refuses an empty header of ours, which is most likely a variable that the client has not set.
func (p *posted) readHeader(name string, values []string) *problem {
	isList := name == webhook.KeysHeader || name == webhook.PropertiesHeader
	switch {
	case !strings.HasPrefix(name, ownPrefix):
		return nil
	case len(values) > 1 && !isList:
		return refuse(codeMalformed, "give the header %s only once", name)
	case values[0] == "":
		return refuse(codeMalformed, "the header %s is empty: give it a value, or leave it out", name)
	case name == delayHeader || name == notBeforeHeader:
		return nil
	}
	for _, value := range values {
		known, err := webhook.ReadHeader(&p.Message, name, value)
		switch {
		case err != nil:
			return refuse(codeMalformed, "%v", err)
		case !known:
			return refuse(codeMalformed, "%s is no header of ours: those are %sKeys, -Group, -Tag, -Properties, -Delay and -Not-Before", name, ownPrefix)
		}
	}
	return nil
}

func (p *posted) offer() (driver.Offer, *problem) {
	p.Headers = slices.DeleteFunc(p.Headers, func(h broker.Header) bool { return config.NeverKept.MatchString(h.Name) })
	if p.contentType != "" {
		p.Headers = append(p.Headers, broker.Header{Name: broker.ContentTypeHeader, Value: []byte(p.contentType)})
	}
	offer := driver.Offer{Message: p.Message, DedupKey: p.idempotencyKey, SameBody: true}
	var errDelay, errTime error
	if p.delay != "" {
		offer.Delay, errDelay = keys.ParseDuration(p.delay)
	}
	if p.notBefore != "" {
		offer.NotBefore, errTime = time.Parse(time.RFC3339, p.notBefore)
	}
	switch {
	case len(p.Keys) > mostKeys:
		return offer, refuse(codeMalformed, "a message can have %d keys", mostKeys)
	case p.fieldBytes() > mostHeaderBytes:
		return offer, refuse(codeTooLarge, "a message's keys, group, tag and properties can have %s in all", keys.Bytes(mostHeaderBytes))
	case p.delay != "" && p.notBefore != "":
		return offer, refuse(codeMalformed, "give a delay or a time of delivery; not both")
	case errDelay != nil || offer.Delay < 0:
		return offer, refuse(codeMalformed, "write the delay with its unit, ms, s, m, h or d, such as 90s or 1h30m")
	case errTime != nil:
		return offer, refuse(codeMalformed, "write the time of delivery in RFC 3339 with its zone, such as 2027-01-04T09:00:00+08:00")
	case max(offer.Delay, time.Until(offer.NotBefore)) > longestWait:
		return offer, refuse(codeMalformed, "a message can wait for at most ten years")
	default:
		return offer, nil
	}
}

func (p *posted) fieldBytes() int {
	n := len(p.Tag) + len(p.OrderKey) + len(strings.Join(p.Keys, ""))
	for _, h := range p.Headers {
		n += len(h.Name) + len(h.Value)
	}
	return n
}

// keyAt makes a key for one message from the key of its request.
func keyAt(key string, index int) string {
	if key == "" || index == 0 {
		return key
	}
	return key + "\x00" + strconv.Itoa(index)
}

// complete adds what the scheduler's settings ask for, and refuses what its buffer cannot do.
func (c *connection) complete(offer *driver.Offer, header http.Header, signedID string) *problem {
	m := &offer.Message
	hasProperties := slices.ContainsFunc(m.Headers, func(h broker.Header) bool { return h.Name != broker.ContentTypeHeader })
	switch {
	case len(m.Body) > int(c.settings.MaxBody):
		return refuse(codeTooLarge, "the body is larger than the limit of %s", c.settings.MaxBody)
	case c.inbox == nil && offer.DedupKey != "":
		return c.unsupported("tell a repeat by its idempotency key")
	case c.inbox == nil && (offer.Delay > 0 || !offer.NotBefore.IsZero()):
		return c.unsupported("delay a message")
	case c.maxAge > 0 && c.expiresFirst(offer, time.Now()):
		return refuse(codeRefused, "the message would expire before it is due, since the scheduler's max_age is %s", keys.Duration(c.maxAge))
	case c.buffer.BodyOnly && (hasProperties || len(m.Keys) > 0 || cmp.Or(m.Tag, m.OrderKey) != ""):
		return refuse(codeUnsupported, "the buffer has no envelope, so a message can have no keys, group, tag or properties")
	}
	for _, name := range slices.Concat(c.settings.KeepHeaders, webhook.TraceHeaders) {
		if _, has := m.Header(name); !has && header.Get(name) != "" {
			m.Headers = append(m.Headers, broker.Header{Name: name, Value: []byte(strings.Join(header.Values(name), ", "))})
		}
	}
	offer.DedupWindow = c.settings.Window()
	if offer.DedupKey != "" {
		return nil
	}
	// A sender's own id stands for an event, whose body may differ a little between its attempts.
	offer.SameBody = false
	offer.DedupKey = signedID
	if c.dedupField != nil {
		offer.DedupKey = c.dedupField.Of(m)[c.settings.DedupField]
	}
	if c.dedupField != nil && offer.DedupKey == "" {
		return refuse(codeRefused, "the message has neither an idempotency key nor the scheduler's dedup_field, %s", c.settings.DedupField)
	}
	return nil
}

func (c *connection) expiresFirst(offer *driver.Offer, now time.Time) bool {
	return window.Terms{Due: window.Later(offer.NotBefore, now.Add(offer.Delay)), Expires: now.Add(c.maxAge)}.Next(now).IsEmpty()
}

func (c *connection) unsupported(ability string) *problem {
	return refuse(codeUnsupported, "a buffer of type %s cannot %s: only the store can", c.buffer.Type, ability)
}
