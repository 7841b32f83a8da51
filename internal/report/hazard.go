package report

// Hazard is a setting or a state of a broker that can lose messages or hold them back.
type Hazard struct{ Problem, Fix string }

func (h Hazard) String() string { return h.Problem + ": " + h.Fix }

// Sentences returns each hazard with its fix.
func Sentences(hazards []Hazard) (sentences []string) {
	for _, hazard := range hazards {
		sentences = append(sentences, hazard.String())
	}
	return sentences
}
