package telemetry

import (
	"strconv"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/workflows"
)

var (
	rateInForce = perScheduler("rate_in_force", "Messages a second that are allowed now. The label says what sets that rate.", "cause")
	heldBy      = perScheduler("held", "1 while backpressure or a budget lets nothing through, or only a trickle.", "cause")

	backpressureValue   = perEntry("value", "The entry's reading: a lag, or the value of a query.")
	backpressureMax     = perEntry("max", "What that reading must stay under.")
	backpressureRate    = perEntry("rate", "Messages a second that the entry allows, or would allow if it were not only observed.")
	backpressureFailing = perEntry("failing", "Whether the entry has no usable reading.")

	budgetRate  = perScheduler("budget_rate", "Messages a second that the budget allows all its members together.", "budget")
	budgetShare = perScheduler("budget_share", "Messages a second that the scheduler can have of its budget now.", "budget")
)

func perEntry(name, help string) family {
	return perScheduler("backpressure_"+name, help, "entry", "type")
}

func (r scrape) pace() {
	if v := r.Pace.Lowered(); v != nil {
		r.put(rateInForce, *v.Rate, string(v.Kind))
	} else if r.State == workflows.StateOpen && r.Limit != nil {
		r.put(rateInForce, r.Limit.Rate, "window")
	}
	if r.Pace == nil {
		return
	}
	if v := r.Pace.Holding(); v != nil {
		r.put(heldBy, 1, string(v.Kind))
	}
	for _, v := range r.Pace.Verdicts {
		if v.Kind.IsBackpressure() {
			r.backpressure(v)
		}
		if v.Kind == report.KindBudget && v.Rate != nil {
			r.put(budgetRate, r.Pace.Budget.Rate, r.Pace.Budget.Name)
			r.put(budgetShare, *v.Rate, r.Pace.Budget.Name)
		}
	}
}

func (r scrape) backpressure(v report.Verdict) {
	labels := []string{strconv.Itoa(v.Entry), string(v.Kind)}
	r.put(backpressureFailing, oneIf(v.Failed), labels...)
	if v.Rate != nil {
		r.put(backpressureRate, *v.Rate, labels...)
	}
	if v.Value != nil {
		r.put(backpressureValue, *v.Value, labels...)
		r.put(backpressureMax, v.Max, labels...)
	}
}
