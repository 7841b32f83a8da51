package remoting

import (
	"context"
	"encoding/json"
)

// A broker gives a queue's lock to one holder in each group. The lock lasts a minute from its last renewal, and is lost
// in a restart. Anyone who knows the holder's name can release it. The broker checks it for no pull and no commit.

// Lock takes or renews a queue's lock. It reports false if another holder has it. The queue need not exist.
func (q Queue) Lock(ctx context.Context, group, holder string) (bool, error) {
	answer, err := q.broker.do(ctx, q.lockRequest(lockQueues, group, holder))
	if err != nil {
		return false, err
	}
	var locked struct{ LockOKMQSet []struct{} }
	err = answer.decode(&locked)
	return len(locked.LockOKMQSet) > 0, err
}

// Unlock releases a queue's lock, if this holder has it.
func (q Queue) Unlock(ctx context.Context, group, holder string) error {
	_, err := q.broker.do(ctx, q.lockRequest(unlockQueues, group, holder))
	return err
}

func (q Queue) lockRequest(code int, group, holder string) request {
	type queueName struct {
		Topic  string `json:"topic"`
		Broker string `json:"brokerName"`
		ID     int    `json:"queueId"`
	}
	body, _ := json.Marshal(struct { // Strings and numbers always encode.
		Group  string      `json:"consumerGroup"`
		Holder string      `json:"clientId"`
		Queues []queueName `json:"mqSet"`
	}{group, holder, []queueName{{q.broker.topic, q.broker.Name, q.id}}})
	return request{code: code, body: body}
}
