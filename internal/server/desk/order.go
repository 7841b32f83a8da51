package desk

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/control"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/lookup"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// order is an action with the values of its form. The page first has it planned, and then sends the plan's order back to
// have it done.
type order struct {
	Scheduler string        `json:"scheduler"`
	Nonce     string        `json:"nonce"`
	Action    status.Action `json:"action"`
	// Control is the input of a signal. Its end is given by For, so that it counts from the confirmation.
	workflows.Control
	For                 string `json:"for,omitempty"`
	AcceptRetentionLoss bool   `json:"accept_retention_loss,omitempty"`

	// The rest is for the store. Key is as it was typed.
	Key     string `json:"key,omitempty"`
	Where   string `json:"where,omitempty"`
	Through int64  `json:"through,omitempty,string"`
}

var signals = map[status.Action]string{
	status.ActionPause:       workflows.SignalPause,
	status.ActionResume:      workflows.SignalResume,
	status.ActionOverride:    workflows.SignalOverride,
	status.ActionEndOverride: workflows.SignalOverride,
	status.ActionRelease:     workflows.SignalRelease,
	status.ActionSkip:        workflows.SignalSkip,
	status.ActionRedrive:     workflows.SignalRedrive,
	status.ActionDiscard:     workflows.SignalRedrive,
	status.ActionPauseKey:    workflows.SignalPause,
	status.ActionResumeKey:   workflows.SignalResume,
	status.ActionCancel:      workflows.SignalCancelled,
}

var (
	// asOnThePage reads a length of time as the page writes one, such as "1 h 30 min".
	asOnThePage = strings.NewReplacer("min", "m", " ", "", "\u00a0", "")
	// A phone curls the quotes that are typed on it.
	uncurl = strings.NewReplacer("‘", "'", "’", "'", "“", `"`, "”", `"`)
)

// request checks the order, all but whether its letters have been counted.
func (o order) request(now time.Time) (control.Request, error) {
	r := control.Request{Signal: signals[o.Action], Control: o.Control, AcceptRetentionLoss: o.AcceptRetentionLoss}
	r.Clear = o.Action == status.ActionEndOverride
	if typed := strings.TrimSpace(o.For); typed != "" {
		length, err := keys.ParseDuration(asOnThePage.Replace(strings.ToLower(typed)))
		if err != nil || length < time.Second {
			return r, errors.New("write a length of time above 0 with its unit, s, m, h or d, such as 90m, 1.5h or 1d")
		}
		r.Until = now.Add(length)
	}
	r.Discard = false // Check would refuse a discard of all letters, which gets its choice only as they are counted.
	err := r.Check(r.Signal, now)
	r.Discard = o.Action == status.ActionDiscard
	switch {
	case r.Signal == "":
		return r, fmt.Errorf("there is no action %.40q", o.Action)
	case o.isForKey() && o.Key == "":
		return r, errors.New(`give a key; for the messages that have none, write ""`)
	case o.Action == status.ActionCancel && o.Key == "" && strings.TrimSpace(o.Where) == "":
		return r, errors.New("give a key, or an expression such as body.campaign == 'spring'; true is for all")
	default:
		return r, err
	}
}

func (o order) isForKey() bool {
	return o.Action == status.ActionPauseKey || o.Action == status.ActionResumeKey
}

func (o order) takesLetters() bool {
	return o.Action == status.ActionRedrive || o.Action == status.ActionDiscard
}

func (o order) choice() broker.Choice {
	if o.Choose == nil {
		return broker.Choice{}
	}
	return *o.Choose
}

func (o order) selection() driver.Selection {
	s := driver.Selection{Where: strings.TrimSpace(o.Where), Through: o.Through}
	if !strings.ContainsAny(s.Where, `'"`) { // Otherwise a curled one may be a part of a text.
		s.Where = uncurl.Replace(s.Where)
	}
	if o.Key != "" {
		s.Key = new(lookup.ParseValue(o.Key))
	}
	return s
}
