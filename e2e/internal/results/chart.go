package results

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// The chart's layout, in pixels.
const (
	chartWidth, chartMargin = 920, 16
	axisStart, axisLength   = 270, 360
	headHeight, rowHeight   = 64, 26
)

// chart draws one bar for each target of being ahead of a peer. The scale is logarithmic, and bars start at parity.
func chart(workloads []Workload) string {
	var bars []outcome
	low, high := 1.0, 10.0
	for _, w := range workloads {
		for _, o := range w.outcomes() {
			if o.Peer != "" && o.Times >= 1 {
				bars, low, high = append(bars, o), min(low, o.figure), max(high, o.figure, o.Times)
			}
		}
	}
	x := func(ratio float64) float64 { return axisStart + axisLength*math.Log(ratio/low)/math.Log(high/low) }
	bottom := headHeight + len(bars)*rowHeight

	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="13" fill="#1f2328" role="img">`, chartWidth, bottom+36)
	draw(`<title>streamctl beside other tools</title><rect width="100%%" height="100%%" rx="6" fill="#fff"/>`)
	draw(`<text x="%d" y="28" font-size="16" font-weight="bold">streamctl beside other tools</text>`, chartMargin)
	draw(`<text x="%d" y="48" fill="#59636e">Ratios of medians, on a logarithmic scale. A black mark is the target, and an orange bar misses it.</text>`, chartMargin)
	for _, tick := range []float64{0.1, 0.3, 1, 3, 10, 30, 100, 300} {
		if low <= tick && tick <= high {
			draw(`<path d="M%.0f %dV%d" stroke="#d1d9e0"/><text x="%.0[1]f" y="%[4]d" text-anchor="middle" fill="#59636e">%g×</text>`, x(tick), headHeight, bottom, bottom+18, tick)
		}
	}
	for i, bar := range bars {
		top, colour := headHeight+i*rowHeight, "#0969da"
		if !bar.met {
			colour = "#e16f24"
		}
		if i == 0 || bars[i-1].workload != bar.workload {
			draw(`<text x="%d" y="%d">%s</text>`, chartMargin, top+17, html.EscapeString(bar.workload))
		}
		draw(`<rect x="%.0f" y="%d" width="%.0f" height="16" fill="%s"/>`, min(x(1), x(bar.figure)), top+5, math.Abs(x(bar.figure)-x(1)), colour)
		draw(`<path d="M%.0f %dv22" stroke="#000" stroke-width="2"/>`, x(bar.Times), top+2)
		draw(`<text x="%d" y="%d">%s</text>`, axisStart+axisLength+chartMargin, top+17, html.EscapeString(bar.claim()))
	}
	draw(`</svg>`)
	return svg.String()
}
