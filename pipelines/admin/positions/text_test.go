package positions

import (
	"testing"

	"streamctl/engine"
)

func TestPreviewGivesEachPartOfAPositionALine(t *testing.T) {
	move := Move{Source: "shop", Split: "cluster", From: engine.ShownPosition{Text: "after 9; rs0 from 8"}, To: engine.ShownPosition{Text: "after 2; rs0 from 1; copying"}}
	move.Distance = engine.Distance{Direction: engine.Rewinds, Count: 5400, Unit: "seconds"}
	const want = `SOURCE  SPLIT    FROM        TO          EFFECT
shop    cluster  after 9     after 2     rewinds 1h30m0s
                 rs0 from 8  rs0 from 1
                             copying

Nothing was changed. Add --yes to do this.
`
	if got := (Preview{Moves: []Move{move}, Undoable: true}).String(); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
