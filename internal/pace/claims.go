package pace

import (
	"time"
)

// A slot allows one send in flight. The lanes divide the target's MaxInFlight evenly. A lane gets less than its share
// while other lanes have too many, as a dead lane does until its note lapses.

// slotShare divides MaxInFlight among the lanes, leaving no remainder.
func (p *Pacer) slotShare() int { return (p.SinkLimits.MaxInFlight + p.Lanes - 1 - p.Index) / p.Lanes }

// slots returns how many sends the lane may have in flight.
func (p *Pacer) slots(now time.Time) int {
	switch {
	case p.SinkLimits.MaxInFlight == 0:
		return unlimited
	case p.boardErr != nil && !p.HoldOnError:
		return p.slotShare()
	default:
		return p.validSlots(now)
	}
}

func (p *Pacer) validSlots(now time.Time) int {
	if now.After(p.claimsUntil) {
		return 0
	}
	return p.ownSlots
}

// availableSlots returns the slots that the lane has, or that the other lanes leave it if those are more.
func (p *Pacer) availableSlots(now time.Time) int {
	free := p.SinkLimits.MaxInFlight
	for id, lane := range p.lanes {
		if id != p.id {
			free -= lane.Slots
		}
	}
	return max(free, p.validSlots(now))
}

func (p *Pacer) claimSlots(now time.Time) int {
	claim := min(p.slotShare(), p.availableSlots(now))
	if p.drainingSlots != nil {
		return min(claim, *p.drainingSlots)
	}
	return claim
}

// settleSlots keeps as much of a claim as the board's answer allows.
func (p *Pacer) settleSlots(claim int, now time.Time) { p.ownSlots = min(claim, p.availableSlots(now)) }

// Credit is what keeps a consumer group's lag under its max. Each send needs one unit of it.
//
// A reading of the lag includes every send that had ended before the reading began. Any other send, and any credit that
// a lane still has, may add to the lag. So the lanes may together claim only
//
//	max − lag − (credit claimed − sends that had ended before the reading)
//
// Consumers only lower the lag. So this holds whichever lane took the reading, and however late a lane learns of it.

// credit returns how many sends the lane may begin. It asks for more before that runs out.
func (p *Pacer) credit(now time.Time) int {
	if !p.needsCredit(now) {
		return unlimited
	}
	left := max(p.creditLimit-p.began, 0)
	if now.After(p.claimsUntil) {
		left = 0
	}
	if 2*left < p.creditWanted(now) && p.unclaimed > 0 && p.boardErr == nil {
		notify(p.exchangeNow)
	}
	return int(min(left, unlimited))
}

// needsCredit is false while every lag entry has failed, since on_error then decides.
func (p *Pacer) needsCredit(now time.Time) bool {
	for _, m := range p.monitors {
		if m.boundsLag() && !m.verdict(now).Failed {
			return true
		}
	}
	return false
}

// creditWanted is 0 for an idle lane, so that it keeps no credit from the others.
func (p *Pacer) creditWanted(now time.Time) int64 {
	return int64(max(p.waiting, p.demand.nextSecond(now)))
}

// claimCredit returns the credit to claim. Of the unclaimed credit, it leaves the other lanes their part.
func (p *Pacer) claimCredit(now time.Time) int64 {
	lanes := int64(p.Lanes)
	available := max(p.creditLimit, p.began) + (p.unclaimed+lanes-1)/lanes
	claim := min(p.began+p.creditWanted(now), available)
	// The lane goes on sending during the exchange, and must not use what it is handing back.
	p.creditLimit = min(p.creditLimit, claim)
	return claim
}

// settleCredit keeps as much of a claim as the board's answer allows.
func (p *Pacer) settleCredit(claim int64, now time.Time) {
	room, known := p.roomUnderMax(now)
	// A Redis that has restarted may not have the other lanes' claims again yet.
	if !known || now.Sub(p.boardFailedAt) < claimValidity {
		p.unclaimed = 0
		return
	}
	p.creditLimit = claim + min(room, 0)
	p.unclaimed = max(room, 0)
}

// roomUnderMax returns the credit that no lane has claimed, for the group that is closest to its max. It is negative
// if too much has been claimed. The room is unknown unless every lag entry has a reading or is let off by on_error.
func (p *Pacer) roomUnderMax(now time.Time) (room int64, known bool) {
	for _, m := range p.monitors {
		v := m.verdict(now)
		if !m.boundsLag() || v.Failed && m.AllowOnError {
			continue
		}
		if v.Value == nil {
			return 0, false
		}
		left := int64(v.Max - *v.Value)
		for id, lane := range p.lanes {
			left -= max(lane.Credit-m.latest.Sends[id].Ended, 0)
		}
		if !known || left < room {
			room = left
		}
		known = true
	}
	return room, known
}
