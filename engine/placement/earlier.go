package placement

import (
	"streamctl/engine"
	"streamctl/engine/keys"
)

// learnEarlier enters what a place held before the ledger was kept.
func (g *Guard) learnEarlier(place engine.Place) {
	var form keys.Form
	for i := range place.Earlier {
		r := &place.Earlier[i]
		from := &route{Place: place, from: g.describe(routeID{source: r.Origin.Source, topic: r.Origin.Topic, table: r.Table}), held: g.ledger.place(place.Name)}
		from.table()
		form.Reset()
		if !r.Key.Missing() {
			form.Add(r.Key)
			from.note(&form)
		}
	}
}

// adoptEarlier gives a route the entry of its table that learnEarlier made without knowing the topic.
func (g *Guard) adoptEarlier(to *route) {
	known := g.describe(routeID{source: to.id.source, table: to.id.table})
	entry := to.held.Tables[known]
	if entry == nil || to.held.Tables[to.from] != nil {
		return
	}
	delete(to.held.Tables, known)
	to.held.Tables[to.from] = entry
	for class, first := range to.held.FirstWith {
		if first == known {
			to.held.FirstWith[class] = to.from
		}
	}
}
