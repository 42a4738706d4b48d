import django.db.models.deletion
from django.db import migrations, models

# Until now a cell that left the mesh, or whose host moved, got no transition. The break shows where one transition
# does not lead to the next, or to the present state. It came at some apply: taking the first never invents a state.
_END_BROKEN_CHAINS = """
INSERT INTO alerts_transition (series_id, grid, time, old, new)
SELECT series_id, grid, greatest(time, least(next_time - interval '1 microsecond', coalesce(applied, time))),
       new, 'pending'
FROM (SELECT series_id, grid, time, new, lead(old) OVER cell AS next_old, lead(time) OVER cell AS next_time
      FROM alerts_transition WINDOW cell AS (PARTITION BY series_id, grid ORDER BY id)) t
  LEFT JOIN alerts_seriesstate USING (series_id),
  LATERAL (SELECT min(applied) AS applied FROM probes_meshrevision WHERE applied > time) revision
WHERE new <> 'pending' AND coalesce(next_old, states ->> grid, 'pending') = 'pending'
"""


class Migration(migrations.Migration):
    dependencies = [("alerts", "0001_initial")]

    operations = [
        migrations.AddIndex(
            model_name="transition",
            index=models.Index(fields=["series", "grid", "time", "id"], name="transition_replay"),
        ),
        migrations.AlterField(
            model_name="transition",
            name="series",
            field=models.ForeignKey(
                db_constraint=False, db_index=False, on_delete=django.db.models.deletion.PROTECT, to="probes.series"
            ),
        ),
        migrations.RunSQL(_END_BROKEN_CHAINS, migrations.RunSQL.noop),
    ]
