"""ADC, its uncertainty, and the images computed from them.

Blackledge et al., Front. Oncol. 10:704 (2020). docs/nicedwi.md lists the departures from that paper.
"""

from oncomri.adc.burden import Burden, above_threshold, burden, burden_table
from oncomri.adc.cnr import CNRSurface, cnr_from_one_scan, cnr_from_two_scans
from oncomri.adc.experiments import BoxSweep, MonteCarlo, box_sweep, monte_carlo
from oncomri.adc.fitting import DEFAULT_BOX_MM, METHODS, fit
from oncomri.adc.images import IMAGE_KINDS, check_contrast
from oncomri.adc.result import DEFAULT_A_C, DEFAULT_B_C, DISEASE, IMAGES, MAX_A_C, MAX_B_C, ADCFit
from oncomri.adc.trace import trace_average

__all__ = [
    "DEFAULT_A_C",
    "DEFAULT_BOX_MM",
    "DEFAULT_B_C",
    "DISEASE",
    "IMAGES",
    "IMAGE_KINDS",
    "MAX_A_C",
    "MAX_B_C",
    "METHODS",
    "ADCFit",
    "BoxSweep",
    "Burden",
    "CNRSurface",
    "MonteCarlo",
    "above_threshold",
    "box_sweep",
    "burden",
    "burden_table",
    "check_contrast",
    "cnr_from_one_scan",
    "cnr_from_two_scans",
    "fit",
    "monte_carlo",
    "trace_average",
]
