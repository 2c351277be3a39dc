"""The former name of `advice.recipe_mistakes`."""

from orchestrator.cutting.advice import recipe_mistakes

slips_in = recipe_mistakes
