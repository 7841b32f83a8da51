package remoting

import (
	"context"
	"errors"
	"strconv"
	"time"
)

// pullSize is the most records that a broker gives in one answer, by default. From its disk it gives 8.
const pullSize = 32

// The bits of a pull's system flags.
const (
	mayHoldFlag         = 2
	hasSubscriptionFlag = 4
)

// pulled is a broker's answer to a pull.
type pulled struct {
	records []Record
	// next is where the broker would have the group go on. end is the offset after the queue's last record.
	next, end int64
	// isReset means that an operator has set the group's offset to next.
	isReset bool
	via     *conn
}

// pull asks for the records from an offset on. If there are none, the broker waits for one until hold has passed. A pull
// commits nothing, and needs no heartbeat. It asks for all tags, so that a gap in the offsets is always a deletion.
func (q Queue) pull(ctx context.Context, group string, from int64, most int, hold time.Duration) (pulled, error) {
	flags := hasSubscriptionFlag
	if hold > 0 {
		flags |= mayHoldFlag
	}
	answer, err := q.do(ctx, request{code: pullMessages, hold: hold, fields: fields{
		"consumerGroup": group, "queueOffset": strconv.FormatInt(from, 10), "maxMsgNums": strconv.Itoa(most),
		"sysFlag": strconv.Itoa(flags), "suspendTimeoutMillis": strconv.FormatInt(hold.Milliseconds(), 10),
		"commitOffset": "0", "subscription": "*", "subVersion": "0", "expressionType": "TAG",
	}})
	if err != nil && !refusedWith(err, nothingPulled) && !refusedWith(err, pullAgain) && !refusedWith(err, offsetMoved) {
		return pulled{}, err
	}
	next, errNext := answer.number("nextBeginOffset")
	end, errEnd := answer.number("maxOffset")
	records, err := decodeRecords(answer.body)
	return pulled{records: records, next: next, end: end, isReset: answer.Remark == "OFFSET_RESET", via: answer.via}, errors.Join(errNext, errEnd, err)
}
